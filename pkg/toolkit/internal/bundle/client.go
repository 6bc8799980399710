// Package bundle reads an ISO's files and container images from the upgrade's repo.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

// ErrUnusable is in every error that lies in the ISO's content, and that no retry can cure.
var ErrUnusable = errors.New("the ISO cannot be used")

func unusable(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnusable, fmt.Errorf(format, args...))
}

// Client reads from one repo.
type Client struct {
	base *url.URL
	http *http.Client
	// stallLimit is how long the repo may stay silent before its connection is given up.
	stallLimit time.Duration
}

// NewClient reads the files below a base URL.
func NewClient(baseURL string) (*Client, error) {
	base := netutil.ParseHTTP(baseURL)
	if base == nil {
		return nil, fmt.Errorf("the repo's address %q is not an HTTP URL", baseURL)
	}
	return &Client{base: base, stallLimit: time.Minute, http: &http.Client{
		// There is no Proxy: a cluster's proxy cannot resolve the name of a Service.
		Transport: &http.Transport{
			DialContext:        (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			DisableCompression: true,
			IdleConnTimeout:    30 * time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Release reads the release's description.
func (c *Client) Release(ctx context.Context) (*release.Release, error) {
	return readParsed(ctx, c, release.File, release.Parse)
}

// Metadata reads which archives the ISO has.
func (c *Client) Metadata(ctx context.Context) (*Metadata, error) {
	return readParsed(ctx, c, MetadataFile, ParseMetadata)
}

// ImageList reads a list of images.
func (c *Client) ImageList(ctx context.Context, name string) ([]string, error) {
	content, err := c.readSmall(ctx, name)
	return release.ParseImageList(content), err
}

func readParsed[T any](ctx context.Context, c *Client, name string, parse func([]byte) (*T, error)) (*T, error) {
	content, err := c.readSmall(ctx, name)
	if err != nil {
		return nil, err
	}
	parsed, err := parse(content)
	if err != nil {
		return nil, unusable("%w", err)
	}
	return parsed, nil
}

func (c *Client) readSmall(ctx context.Context, name string) ([]byte, error) {
	file, err := c.stat(ctx, name)
	if err != nil {
		return nil, err
	}
	if file.size > release.MaxMetadataSize {
		return nil, unusable("%s is larger than %d bytes", name, release.MaxMetadataSize)
	}
	content := c.open(ctx, file, 0)
	defer content.Close()
	return io.ReadAll(content)
}

// Version tells a file of one ISO from that of another.
type Version struct {
	Size int64  `json:"size"`
	ETag string `json:"etag"`
}

// Version asks which version of a file the repo has, without fetching it.
func (c *Client) Version(ctx context.Context, name string) (Version, error) {
	file, err := c.stat(ctx, name)
	return Version{Size: file.size, ETag: file.etag}, err
}

// remoteFile is one version of a file in the repo.
type remoteFile struct {
	name string
	size int64
	etag string
}

func (c *Client) stat(ctx context.Context, name string) (remoteFile, error) {
	ctx, cancel := context.WithTimeout(ctx, c.stallLimit)
	defer cancel()
	response, err := c.send(ctx, http.MethodHead, name, nil)
	if err != nil {
		return remoteFile{}, err
	}
	response.Body.Close()
	if response.ContentLength < 0 {
		return remoteFile{}, fmt.Errorf("the repo gives no length for %s", name)
	}
	return remoteFile{name: name, size: response.ContentLength, etag: response.Header.Get("ETag")}, nil
}

func (c *Client) send(ctx context.Context, method, name string, header http.Header) (*http.Response, error) {
	if !fs.ValidPath(name) {
		return nil, unusable("%q is not a path inside the ISO", name)
	}
	address := *c.base.JoinPath("/")
	address.Path, address.RawPath = address.Path+name, ""
	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the repo does not answer: %w", err)
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, nil
	}
	response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, unusable("it has no file %s", name)
	}
	return nil, fmt.Errorf("the repo answers %s for %s", response.Status, name)
}

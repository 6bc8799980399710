package isofile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	// An ISO's directories lie together at its start, so a few chunks hold all that is read.
	chunkSize  = 256 << 10
	mostChunks = 64
	// Behind a firewall that drops packets, the operator should not wait long to hear so.
	dialTimeout = 3 * time.Second
	readTimeout = 20 * time.Second
)

// ErrUnreachable marks an error that says nothing about the ISO: the cluster may get what this machine does not.
var ErrUnreachable = errors.New("it cannot be read from this machine")

var client = &http.Client{Transport: &http.Transport{
	Proxy:       http.ProxyFromEnvironment,
	DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
}}

// FromURL reads the label of an ISO on a web server, by range requests.
func FromURL(ctx context.Context, address string) (*Label, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	disk := &remote{ctx: ctx, address: address, chunks: map[int64][]byte{}}
	if _, err := disk.chunk(0); err != nil {
		return nil, err
	}
	return labelOf(disk, disk.size)
}

// remote is a file on a web server. Its size is known once a chunk has been read.
type remote struct {
	ctx     context.Context
	address string
	size    int64
	chunks  map[int64][]byte
}

func (r *remote) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		at := offset + int64(n)
		if at >= r.size {
			return n, io.EOF
		}
		chunk, err := r.chunk(at - at%chunkSize)
		if err != nil {
			return n, err
		}
		n += copy(p[n:], chunk[at%chunkSize:])
	}
	return n, nil
}

func unreachable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnreachable, fmt.Sprintf(format, args...))
}

func (r *remote) chunk(start int64) ([]byte, error) {
	if chunk, known := r.chunks[start]; known {
		return chunk, nil
	}
	if len(r.chunks) == mostChunks {
		return nil, unreachable("its directories are spread over more than %d ranges", mostChunks)
	}
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, r.address, nil)
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, start+chunkSize-1))
	response, err := client.Do(request)
	if failure := new(url.Error); errors.As(err, &failure) {
		return nil, unreachable("%v", failure.Err)
	} else if err != nil {
		return nil, unreachable("%v", err)
	}
	defer response.Body.Close()
	chunk, err := r.take(response, start)
	if err == nil {
		r.chunks[start] = chunk
	}
	return chunk, err
}

// take reads no more than a chunk of an answer, and learns the file's size from the first.
func (r *remote) take(response *http.Response, start int64) ([]byte, error) {
	switch status := response.StatusCode; {
	case status == http.StatusNotFound, status == http.StatusGone:
		return nil, fmt.Errorf("its server answers %s", response.Status)
	case status == http.StatusRequestedRangeNotSatisfiable && start == 0:
		return nil, describeOther(nil, 0)
	case status == http.StatusOK && start > 0:
		return nil, unreachable("its server does not serve ranges")
	case status != http.StatusOK && status != http.StatusPartialContent:
		return nil, unreachable("its server answers %s", response.Status)
	}
	chunk, err := io.ReadAll(io.LimitReader(response.Body, chunkSize))
	if err != nil {
		return nil, unreachable("%v", err)
	}
	first, size := int64(0), int64(len(chunk))
	if response.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, new(int64), &size); err != nil {
			return nil, unreachable("its server does not say how large it is")
		}
	} else if size == chunkSize {
		// Without ranges, the start of the file still tells an ISO from a web page.
		if size = response.ContentLength; size < 0 {
			return nil, unreachable("its server does not serve ranges")
		}
	}
	if start == 0 {
		r.size = size
	}
	if first != start || size != r.size || int64(len(chunk)) != min(chunkSize, size-start) {
		return nil, unreachable("its server answers with another range than was asked for")
	}
	return chunk, nil
}

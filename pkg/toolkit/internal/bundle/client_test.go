package bundle

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

func clientOf(t testing.TB, url string) *Client {
	client, err := NewClient(url)
	require.NoError(t, err)
	return client
}

func noise(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

// flakyRepo serves one file, and lets a test interfere with each GET.
type flakyRepo struct {
	mutex         sync.Mutex
	content, etag string
	ranges        []string
	// cutAfter ends each reply after so many bytes, by stalling or by hanging up.
	cutAfter     int
	stall        bool
	ignoreRanges bool
}

type cutWriter struct {
	http.ResponseWriter
	left int
	cut  func()
}

func (w *cutWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; n < len(p) {
		w.ResponseWriter.(http.Flusher).Flush()
		w.cut()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func (f *flakyRepo) change(edit func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	edit()
}

func (f *flakyRepo) start(t *testing.T) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var content string
		f.change(func() {
			content = f.content
			w.Header().Set("ETag", f.etag)
			if r.Method == http.MethodGet {
				f.ranges = append(f.ranges, r.Header.Get("Range"))
			}
		})
		if f.ignoreRanges {
			r.Header.Del("Range")
		}
		if f.cutAfter > 0 {
			w = &cutWriter{ResponseWriter: w, left: f.cutAfter, cut: func() {
				if f.stall {
					<-r.Context().Done()
				}
			}}
		}
		http.ServeContent(w, r, "file.bin", time.Time{}, strings.NewReader(content))
	}))
	t.Cleanup(server.Close)
	return clientOf(t, server.URL)
}

func (f *flakyRepo) asked() (ranges []string) {
	f.change(func() { ranges = f.ranges })
	return ranges
}

var errKilled = errors.New("killed")

// interrupt leaves the first bytes of a download behind.
func interrupt(t *testing.T, client *Client, dest string, after int64) {
	err := client.DownloadAndRead(t.Context(), "file", dest, func(content io.Reader) error {
		_, err := io.CopyN(io.Discard, content, after)
		return errors.Join(err, errKilled)
	})
	require.ErrorIs(t, err, errKilled)
	require.NoFileExists(t, dest)
}

func TestDownloadRidesOutBrokenConnections(t *testing.T) {
	repo := &flakyRepo{content: noise(1, 250_000), cutAfter: 100_000}
	dir := t.TempDir()
	require.NoError(t, repo.start(t).Download(t.Context(), "file", filepath.Join(dir, "new", "file")))
	assert.True(t, fixture.ReadTree(t, dir)["/new/file"] == repo.content)
	assert.Len(t, fixture.ReadTree(t, dir), 1)
	assert.Equal(t, []string{"bytes=0-", "bytes=100000-", "bytes=200000-"}, repo.asked())
}

func TestDownloadGivesUpASilentConnection(t *testing.T) {
	repo := &flakyRepo{content: noise(1, 2000), cutAfter: 1000, stall: true}
	client := repo.start(t)
	file, err := client.stat(t.Context(), "file")
	require.NoError(t, err)
	client.stallLimit = 500 * time.Millisecond
	stream := client.open(t.Context(), file, 0)
	defer stream.Close()
	content, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Equal(t, repo.content, string(content))
}

func TestDownloadResumesInALaterRun(t *testing.T) {
	for _, ignoreRanges := range []bool{false, true} {
		repo := &flakyRepo{content: noise(1, 50_000), ignoreRanges: ignoreRanges}
		client, dir := repo.start(t), t.TempDir()
		dest := filepath.Join(dir, "file")
		interrupt(t, client, dest, 20_000)

		for range 2 {
			require.NoError(t, client.DownloadAndRead(t.Context(), "file", dest, func(content io.Reader) error {
				seen, err := io.ReadAll(content)
				assert.True(t, string(seen) == repo.content, "the consumer sees the whole file")
				return err
			}))
		}
		assert.True(t, fixture.ReadTree(t, dir)["/file"] == repo.content)
		assert.Equal(t, []string{"bytes=0-", "bytes=20000-"}, repo.asked(), "a whole file is not fetched again")
	}
}

func TestDownloadNeverJoinsTwoVersionsOfAFile(t *testing.T) {
	repo := &flakyRepo{content: noise(1, 3000), etag: `"one"`, cutAfter: 1000}
	client, dest := repo.start(t), filepath.Join(t.TempDir(), "file")
	err := client.DownloadAndRead(t.Context(), "file", dest, func(content io.Reader) error {
		_, err := io.CopyN(io.Discard, content, 500)
		repo.change(func() { repo.content, repo.etag = noise(2, 3000), `"two"` })
		return err
	})
	require.ErrorIs(t, err, errChanged)

	require.NoError(t, client.Download(t.Context(), "file", dest))
	stored, err := os.ReadFile(dest)
	require.NoError(t, err)
	assert.Equal(t, noise(2, 3000), string(stored))
}

func TestDownloadReplacesAShortFile(t *testing.T) {
	dir := t.TempDir()
	fixture.Files{"file": "who"}.WriteTo(t, dir)
	client := clientOf(t, fixture.Files{"file": "whole"}.Serve(t).URL)
	require.NoError(t, client.Download(t.Context(), "file", filepath.Join(dir, "file")))
	assert.Equal(t, fixture.Files{"/file": "whole"}, fixture.ReadTree(t, dir))
}

func TestSpoiltPartialDownloadIsNotBlamedOnTheISO(t *testing.T) {
	repo := &flakyRepo{content: string(fixture.Zstd([]byte(noise(1, 5000))))}
	client, dir := repo.start(t), t.TempDir()
	dest := filepath.Join(dir, "file")
	interrupt(t, client, dest, 1000)
	for name := range fixture.ReadTree(t, dir) {
		fixture.Files{name: string(make([]byte, 1000))}.WriteTo(t, dir)
	}
	unpack := func(compressed io.Reader) error {
		return Decompress("file", compressed, func(content io.Reader) error {
			_, err := io.Copy(io.Discard, content)
			return err
		})
	}
	err := client.DownloadAndRead(t.Context(), "file", dest, unpack)
	require.Error(t, err)
	assert.NotErrorIs(t, err, ErrUnusable)
	assert.NoError(t, client.DownloadAndRead(t.Context(), "file", dest, unpack))
}

func TestClientHasNoProxy(t *testing.T) {
	// Go never proxies loopback, so no request in a test could show it.
	assert.Nil(t, clientOf(t, "http://127.0.0.1/harvester-iso").http.Transport.(*http.Transport).Proxy)
}

func TestMetadataFromWindowsEditors(t *testing.T) {
	files := fixture.Release("v1.8.0")
	for _, name := range []string{release.File, MetadataFile, fixture.RKE2List} {
		files[name] = "\ufeff" + strings.ReplaceAll(files[name], "\n", "\r\n")
	}
	client := clientOf(t, files.Serve(t).URL+"/")

	described, err := client.Release(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "v1.8.0", described.Harvester)
	metadata, err := client.Metadata(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []Entry{{List: fixture.RKE2List, Archive: fixture.RKE2Archive}}, metadata.Images[RKE2])
	images, err := client.ImageList(t.Context(), fixture.RKE2List)
	require.NoError(t, err)
	assert.Equal(t, []string{"docker.io/rancher/rke2-runtime:v1.35.2-rke2r1"}, images)
}

func TestWhichErrorsAreTheISOsFault(t *testing.T) {
	repo := fixture.Files{"large": strings.Repeat("x", release.MaxMetadataSize+1), release.File: "harvester: v1.8.0"}.Serve(t)
	client := clientOf(t, repo.URL)
	for name, message := range map[string]string{"large": "larger than", "absent": "no file absent", "../large": "not a path inside"} {
		_, err := client.ImageList(t.Context(), name)
		assert.ErrorIs(t, err, ErrUnusable)
		assert.ErrorContains(t, err, message)
	}
	assert.Empty(t, repo.Fetches())
	_, err := client.Release(t.Context())
	assert.ErrorIs(t, err, ErrUnusable)

	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer busy.Close()
	_, err = clientOf(t, busy.URL).Release(context.Background())
	assert.ErrorContains(t, err, "503")
	assert.NotErrorIs(t, err, ErrUnusable)
}

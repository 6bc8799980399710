package repo

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

// BenchmarkDownload compares the repo with net/http's file server, over loopback and from the page cache.
func BenchmarkDownload(b *testing.B) {
	const size = 256 << 20
	dir := b.TempDir()
	files := fixture.Release("v1.8.0")
	files["large"] = strings.Repeat("x", size)
	files.WriteTo(b, dir)
	plain := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer plain.Close()
	repo := serve(b, Options{ISO: fixture.Xorriso(b, dir)})

	buffer := make([]byte, 1<<20)
	for _, server := range []struct{ name, url string }{{"repo", repo.url + "/harvester-iso"}, {"file-server", plain.URL}} {
		b.Run(server.name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				response, err := http.Get(server.url + "/large")
				require.NoError(b, err)
				// io.Discard would read in small pieces of its own, and become the bottleneck.
				received, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
				response.Body.Close()
				require.NoError(b, err)
				require.EqualValues(b, size, received)
			}
		})
	}
}

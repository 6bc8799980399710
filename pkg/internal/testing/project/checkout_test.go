// Package project tests what is not Go: the scripts, the chart and the examples.
package project

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// checkout is a copy of scripts/tools and its data whose every URL leads to a local server, and
// whose PATH holds only basic utilities and what the test adds.
type checkout struct {
	t         *testing.T
	root      string
	pathDir   string
	serverURL string
	files     sync.Map
}

func newCheckout(t *testing.T) *checkout {
	if runtime.GOOS != "linux" {
		t.Skip("scripts/tools downloads only for Linux")
	}
	c := &checkout{t: t, root: t.TempDir(), pathDir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := c.files.Load(r.URL.Path)
		if !found {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write([]byte(content.(string)))
	}))
	t.Cleanup(server.Close)
	c.serverURL = server.URL
	c.write(filepath.Join(c.root, ".curlrc"), "") // hides the user's own, which may name a proxy

	for _, name := range []string{"tools", "data/tools.txt", "data/tools.sha256"} {
		content, err := os.ReadFile(filepath.Join(testenv.Root(t), "scripts", name))
		require.NoError(t, err)
		c.write(filepath.Join(c.root, "scripts", name), strings.ReplaceAll(string(content), "https://", server.URL+"/"))
	}
	for _, name := range strings.Fields("awk chmod curl dirname find gzip ln mkdir mktemp mv rm sha256sum tar uname") {
		require.NoError(t, os.Symlink(testenv.Program(t, name), filepath.Join(c.pathDir, name)))
	}
	return c
}

func (c *checkout) write(path, content string) {
	require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(c.t, os.WriteFile(path, []byte(content), 0o755))
}

func (c *checkout) read(path string) string {
	content, err := os.ReadFile(path)
	require.NoError(c.t, err)
	return string(content)
}

func (c *checkout) serve(path, content string) { c.files.Store(path, content) }

func (c *checkout) putOnPath(name, content string) { c.write(filepath.Join(c.pathDir, name), content) }

func (c *checkout) tool(name string) string { return filepath.Join(c.root, "bin", "tools", name) }

func (c *checkout) pinsFile() string { return filepath.Join(c.root, "scripts", "data", "tools.sha256") }

// pinLine is the line of the pins file for a path on the server.
func (c *checkout) pinLine(path, content string) string {
	return checksum(content) + "  " + c.serverURL + path + "\n"
}

func (c *checkout) run(args ...string) (string, error) {
	command := exec.Command(testenv.Program(c.t, "bash"), append([]string{filepath.Join(c.root, "scripts", "tools")}, args...)...)
	command.Env = []string{"PATH=" + c.pathDir, "CURL_HOME=" + c.root}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (c *checkout) succeed(args ...string) string {
	c.t.Helper()
	output, err := c.run(args...)
	require.NoError(c.t, err, output)
	return output
}

func (c *checkout) fail(args ...string) string {
	c.t.Helper()
	output, err := c.run(args...)
	require.Error(c.t, err, output)
	return output
}

func (c *checkout) requireNoTools() {
	c.t.Helper()
	entries, err := os.ReadDir(c.tool(""))
	require.NoError(c.t, err)
	require.Empty(c.t, entries)
}

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// printing returns a program that prints text.
func printing(text string) string { return "#!/bin/sh\necho '" + text + "'\n" }

func tarball(t *testing.T, name, content string) string {
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(compressed)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
	_, err := archive.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	require.NoError(t, compressed.Close())
	return buffer.String()
}

package isofile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testiso"
)

func serving(content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func TestLabel(t *testing.T) {
	// The release file comes after the bulk, as in a real ISO.
	path := testiso.Files{
		"bundle/images": strings.Repeat("x", 20*chunkSize), "EFI/BOOT/bootaa64.efi": "MZ", release.File: testiso.ReleaseFile("v1.8.0", "v1.35.2+rke2r1"),
	}.ISO(t)
	iso, err := os.ReadFile(path)
	require.NoError(t, err)
	linux, err := os.ReadFile(testiso.Files{"README": "another system"}.ISO(t))
	require.NoError(t, err)
	local, err := FromFile(path)
	require.NoError(t, err)
	assert.Equal(t, []string{"v1.8.0", "arm64"}, []string{local.Harvester, local.Architecture})

	t.Run("two ranges are enough, also behind a redirect and a password", func(t *testing.T) {
		var ranges atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch _, password, _ := r.BasicAuth(); {
			case r.URL.Path == "/mirror":
				ranges.Add(1)
				serving(iso)(w, r)
			case password == "secret":
				http.Redirect(w, r, "/mirror", http.StatusFound)
			}
		}))
		defer server.Close()
		label, err := FromURL(t.Context(), strings.Replace(server.URL, "://", "://me:secret@", 1))
		require.NoError(t, err)
		assert.Equal(t, local, label)
		assert.EqualValues(t, 2, ranges.Load())
	})

	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	afterFirst := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
				serving(iso)(w, r)
			} else {
				next(w, r)
			}
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		says    string
		unsure  bool
	}{
		"mistyped":       {status(http.StatusNotFound), "answers 404 Not Found", false},
		"a web page":     {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in</html>") }, "an HTML page of 20 bytes", false},
		"the checksum":   {serving([]byte("abc  harvester.iso\n")), "19 bytes of text", false},
		"empty":          {serving(nil), "it is empty", false},
		"half copied":    {serving(iso[:len(iso)/2]), "it is truncated", false},
		"another ISO":    {serving(linux), "it lacks harvester-release.yaml", false},
		"not for us":     {status(http.StatusForbidden), "answers 403 Forbidden", true},
		"fails midway":   {afterFirst(status(http.StatusBadGateway)), "answers 502", true},
		"replaced":       {afterFirst(serving(append(iso[:len(iso):len(iso)], 0))), "another range", true},
		"hangs up":       {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "EOF", true},
		"without length": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(iso) }, "does not serve ranges", true},
		"without ranges": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(iso)))
			_, _ = w.Write(iso)
		}, "does not serve ranges", true},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.handler)
			defer server.Close()
			_, err := FromURL(t.Context(), server.URL+"/h.iso?signature=secret")
			require.ErrorContains(t, err, c.says)
			assert.Equal(t, c.unsure, errors.Is(err, ErrUnreachable))
			assert.NotContains(t, err.Error(), "secret")
		})
	}
}

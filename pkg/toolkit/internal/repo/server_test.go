package repo

import (
	"bytes"
	"context"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

const sourceList = "bundle/harvester/images-lists-archive/v1.7.1/image_list_all.txt"

type running struct {
	t   testing.TB
	url string
}

// serve returns once the repo has its verdict.
func serve(t testing.TB, options Options) running {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- Serve(t.Context(), listener, options) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	repo := running{t: t, url: "http://" + listener.Addr().String()}
	require.Eventually(t, func() bool {
		response, err := http.Get(repo.url + "/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, time.Minute, 5*time.Millisecond)
	return repo
}

func (r running) request(method, path, byteRange string) *http.Response {
	request, err := http.NewRequest(method, r.url+path, nil)
	require.NoError(r.t, err)
	if byteRange != "" {
		request.Header.Set("Range", "bytes="+byteRange)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (r running) get(path, byteRange string) (int, string) {
	response := r.request(http.MethodGet, path, byteRange)
	content, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return response.StatusCode, string(content)
}

func (r running) status(source string) (status release.RepoStatus) {
	_, reply := r.get("/status?source="+url.QueryEscape(source), "")
	require.NoError(r.t, json.Unmarshal([]byte(reply), &status), reply)
	return status
}

func contentOf(t *testing.T, name string) []byte {
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return content
}

func fileOf(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "disk.img")
	require.NoError(t, os.WriteFile(name, content, 0o644))
	return name
}

func TestServesAPaddedISOWithItsChecksum(t *testing.T) {
	files := fixture.Release("v1.8.0")
	files["Mixed-Case/"+strings.Repeat("Long.Name+", 20)] = strings.Repeat("0123456789", 1000)
	files["index.html"] = "not redirected"
	iso := contentOf(t, files.ISO(t))
	padded := fileOf(t, append(bytes.Clone(iso), make([]byte, 1<<20)...))
	repo := serve(t, Options{ISO: padded, Size: int64(len(iso)), Checksum: fmt.Sprintf("%X", sha512.Sum512(iso))})

	require.Empty(t, repo.status("v1.7.1").Problem)
	for name, content := range files {
		code, served := repo.get("/harvester-iso/"+name, "")
		assert.Equal(t, http.StatusOK, code, name)
		assert.True(t, served == content, name)
	}
	for byteRange, content := range map[string]string{"0-3": "Harv", "10-": "v1.8.0", "-3": "8.0"} {
		code, served := repo.get("/harvester-iso/rootfs.squashfs", byteRange)
		assert.Equal(t, http.StatusPartialContent, code)
		assert.Equal(t, content, served)
	}
	code, _ := repo.get("/harvester-iso/rootfs.squashfs", "999-")
	assert.Equal(t, http.StatusRequestedRangeNotSatisfiable, code)

	response := repo.request(http.MethodGet, "/harvester-iso/rootfs.squashfs", "0-3,10-11")
	_, parameters, err := mime.ParseMediaType(response.Header.Get("Content-Type"))
	require.NoError(t, err)
	parts := multipart.NewReader(response.Body, parameters["boundary"])
	for _, content := range []string{"Harv", "v1"} {
		part, err := parts.NextPart()
		require.NoError(t, err)
		served, _ := io.ReadAll(part)
		assert.Equal(t, content, string(served))
	}

	for _, path := range []string{"/harvester-iso/", "/harvester-iso/bundle", "/harvester-iso/../disk.img", "/harvester-iso/%2e%2e/rootfs.squashfs", "/harvester-iso/" + padded, "/rootfs.squashfs"} {
		code, _ := repo.get(path, "")
		assert.Equal(t, http.StatusNotFound, code, path)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, repo.request(http.MethodPut, "/harvester-iso/rootfs.squashfs", "").StatusCode)
}

func TestServesAFileOfSeveralExtents(t *testing.T) {
	testenv.SoakOnly(t)
	const size = 4<<30 + 3<<20 + 17
	dir := t.TempDir()
	files := fixture.Release("v1.8.0")
	files["zz/After-The-Large-One.txt"] = "lies beyond 32 bits"
	files.WriteTo(t, dir)
	large, err := os.Create(filepath.Join(dir, "Large-Archive.tar.zst"))
	require.NoError(t, err)
	defer large.Close()
	require.NoError(t, large.Truncate(size))
	// Marks cross every place at which an extent could end.
	for at := int64(16 << 20); at < size; at += 16 << 20 {
		for _, edge := range []int64{at, at - 2048} {
			_, err := large.WriteAt(fmt.Appendf(nil, "%016x", edge), edge-8)
			require.NoError(t, err)
		}
	}
	_, err = large.WriteAt([]byte("the end"), size-7)
	require.NoError(t, err)
	repo := serve(t, Options{ISO: fixture.SparseXorriso(t, dir)})

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for byteRange, from := range map[string]int64{"": 0, fmt.Sprintf("%d-", 4<<30-5000): 4<<30 - 5000} {
		response := repo.request(http.MethodGet, "/harvester-iso/Large-Archive.tar.zst", byteRange)
		require.Equal(t, size-from, response.ContentLength)
		served, expected := make([]byte, 1<<20), make([]byte, 1<<20)
		for at := from; at < size; at += int64(len(served)) {
			n, _ := large.ReadAt(expected, at)
			_, err := io.ReadFull(response.Body, served[:n])
			if err != nil || !bytes.Equal(served[:n], expected[:n]) {
				t.Fatalf("the megabyte at %d differs (error: %v)", at, err)
			}
		}
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
	_, served := repo.get("/harvester-iso/zz/After-The-Large-One.txt", "")
	assert.Equal(t, "lies beyond 32 bits", served)
}

// changed is a release's ISO after some edits. An edit to nothing removes the file.
func changed(t *testing.T, version string, edits fixture.Files, options ...string) string {
	files := fixture.Release(version)
	maps.Copy(files, edits)
	maps.DeleteFunc(files, func(_, content string) bool { return content == "" })
	return files.ISO(t, options...)
}

func TestNamesWhatIsWrongWithAnISO(t *testing.T) {
	edited := func(edits fixture.Files, options ...string) Options {
		return Options{ISO: changed(t, "v1.8.0", edits, options...)}
	}
	good := edited(nil).ISO
	iso := contentOf(t, good)
	wrong := strings.Repeat("ab", sha512.Size)
	page := []byte("<!DOCTYPE html><html><body>Not Found</body></html>")
	files := fixture.Release("v1.8.0")

	for name, test := range map[string]struct {
		options Options
		problem string
	}{
		"wrong checksum":   {Options{ISO: good, Checksum: wrong}, fmt.Sprintf("expected %s, actual %x", wrong, sha512.Sum512(iso))},
		"padded HTML page": {Options{ISO: fileOf(t, append(page, make([]byte, 1<<20)...)), Size: int64(len(page)), Checksum: wrong}, "HTML page"},
		"text":             {Options{ISO: fileOf(t, []byte("<?xml version='1.0'?><Error/>"))}, "bytes of text"},
		"empty":            {Options{ISO: fileOf(t, nil)}, "it is empty"},
		"zeros":            {Options{ISO: fileOf(t, make([]byte, 1<<20))}, "not an ISO 9660 image"},
		"truncated":        {Options{ISO: fileOf(t, iso[:len(iso)/2]), Checksum: wrong}, "truncated"},
		"cut in its head":  {Options{ISO: fileOf(t, iso[:20_000])}, "truncated"},
		"cut, then padded": {Options{ISO: good, Size: int64(len(iso) / 2)}, "truncated"},
		"short volume":     {Options{ISO: good, Size: int64(len(iso) + 1)}, "truncated"},
		"net-install":      {edited(fixture.Files{fixture.CurrentList: ""}, "-joliet", "on"), "net-install"},
		"net-install without Joliet": {
			edited(fixture.Files{fixture.CurrentList: "", fixture.RKE2Archive: "", fixture.AgentArchive: ""}), "net-install",
		},
		"another product":     {edited(fixture.Files{release.File: ""}), "lacks harvester-release.yaml"},
		"release lacks keys":  {edited(fixture.Files{release.File: strings.Replace(files[release.File], "kubevirt", "other", 1)}), "lacks kubevirt"},
		"huge release file":   {edited(fixture.Files{release.File: strings.Repeat("#", release.MaxMetadataSize+1)}), "larger than 1048576 bytes"},
		"missing files":       {edited(fixture.Files{bundle.RootFSFile: "", fixture.AgentArchive: ""}), "lacks rootfs.squashfs, " + fixture.AgentArchive},
		"missing groups":      {edited(fixture.Files{bundle.MetadataFile: "images: {}"}), "lacks images.common"},
		"metadata climbs out": {edited(fixture.Files{bundle.MetadataFile: "images: {common: [{list: /../x, archive: /y}]}"}), "not a file inside the bundle"},
		"no elemental":        {edited(fixture.Files{fixture.CommonList: "docker.io/a/b:1"}), "lacks image docker.io/rancher/harvester-upgrade:v1.8.0"},
		"no Rancher chart":    {edited(fixture.Files{fixture.AgentList: "docker.io/a/b:1"}), "system-agent-installer-rancher:v2.14.0"},
	} {
		t.Run(name, func(t *testing.T) {
			repo := serve(t, test.options)
			status := repo.status("v1.7.1")
			assert.Contains(t, status.Problem, test.problem)
			assert.Nil(t, status.Release)
			code, _ := repo.get("/harvester-iso/"+release.File, "")
			assert.Equal(t, http.StatusServiceUnavailable, code)
		})
	}
}

func TestStatusOfAUsableISO(t *testing.T) {
	files := fixture.Release("v1.8.0")
	toolkit := withImages("v1.8.0", toolkitWith("v2", bundle.ToolkitMark))
	repo := serve(t, Options{ISO: changed(t, "v1.8.0", fixture.Files{
		fixture.CommonList:    toolkit[fixture.CommonList],
		fixture.CommonArchive: toolkit[fixture.CommonArchive],
		fixture.CurrentList:   "docker.io/rancher/shell:v1\n",
		sourceList: "docker.io/rancher/harvester:v1.7.1\ndocker.io/rancher/shell:v1\ndocker.io/longhornio/longhorn-engine:v1\n" +
			files[fixture.RKE2List],
	})})
	status := repo.status("1.7.1")
	assert.Equal(t, "Harvester v1.8.0", status.Release.OS)
	assert.Subset(t, status.Lines, []string{"v1.7", "v1.8", "v1.9"})
	status.Release, status.Lines = nil, nil
	assert.Equal(t, release.RepoStatus{
		Architecture: "amd64", Profile: "v1.8", ToolkitImage: "docker.io/rancher/harvester-upgrade-toolkit:v2",
		StaleImages: []string{"docker.io/rancher/harvester:v1.7.1"},
	}, status)

	for source, reason := range map[string]string{"v1.7.2-rc1": "has no image list", "../images-lists-archive/v1.7.1": "not a source version", "": "not a source version"} {
		status := repo.status(source)
		assert.Empty(t, status.StaleImages)
		assert.Contains(t, status.CleanupSkipped, reason)
	}
}

func TestNothingIsStaleWithoutACurrentList(t *testing.T) {
	for current, reason := range map[string]string{"\n": "is empty", "": "has no image list"} {
		status := serve(t, Options{ISO: changed(t, "v1.8.0", fixture.Files{fixture.CurrentList: current, sourceList: "docker.io/a/b:1"})}).status("v1.7.1")
		assert.Empty(t, status.Problem)
		assert.Empty(t, status.StaleImages)
		assert.Contains(t, status.CleanupSkipped, reason)
	}
}

func TestStatusOfOtherTargets(t *testing.T) {
	assert.Empty(t, serve(t, Options{ISO: changed(t, "v9.0.0", nil)}).status("").Profile)
	assert.True(t, serve(t, Options{ISO: changed(t, "master", nil)}).status("").Development)

	arm := fixture.Files{}
	for name, content := range fixture.Release("v1.8.0") {
		if !strings.HasSuffix(name, ".zst") {
			content = strings.ReplaceAll(content, "amd64", "arm64")
		}
		arm[strings.ReplaceAll(name, "amd64", "arm64")] = content
	}
	assert.Equal(t, "arm64", serve(t, Options{ISO: arm.ISO(t)}).status("").Architecture)
}

func TestNotReadyBeforeTheVerdict(t *testing.T) {
	for _, path := range []string{"/healthz", "/status", "/harvester-iso/" + release.File} {
		reply := httptest.NewRecorder()
		new(server).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		assert.Equal(t, http.StatusServiceUnavailable, reply.Code)
	}
}

func TestAnUnreadableVolumeIsNoVerdict(t *testing.T) {
	for _, iso := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		assert.True(t, isUnreadable(Serve(ctx, listener, Options{ISO: iso, Size: 1})), iso)
		cancel()
	}
}

func TestARepoWhoseVolumeHasDiedIsNotHealthy(t *testing.T) {
	for name, kill := range map[string]func(iso string) error{
		"it cannot be opened": os.Remove,
		"it cannot be read":   func(iso string) error { return os.Truncate(iso, 0) },
	} {
		iso := changed(t, "v1.8.0", nil)
		repo := serve(t, Options{ISO: iso})
		require.NoError(t, kill(iso))
		code, _ := repo.get("/healthz", "")
		assert.Equal(t, http.StatusServiceUnavailable, code, name)
	}
}

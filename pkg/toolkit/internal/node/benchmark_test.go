package node

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/containerd"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

// benchArchives are those of a Harvester ISO, scaled down to 2 GiB of imported images.
var benchArchives = []struct {
	group  bundle.Group
	name   string
	images int
}{
	{bundle.Common, "rancher-images", 8},
	{bundle.Common, "harvester-images", 16},
	{bundle.Common, "harvester-repo-images", 1},
	{bundle.RKE2, "rke2-images", 5},
	{bundle.RKE2, "rke2-images-multus", 2},
	{bundle.Agent, "rancherd-bootstrap-images", 2},
}

// largeRelease is an ISO's files behind a web server, and what a preload of them must leave.
type largeRelease struct {
	server *httptest.Server
	// entries are for the baseline, which has no YAML parser.
	entries string
	images  []string
	// staged has a checksum for each path on the host.
	staged      map[string]string
	archivesMiB float64
}

// BenchmarkPreloadAgainstUpstream preloads 2 GiB of images into a new containerd, as the toolkit
// does and as upstream does. Neither side fetches the OS image.
func BenchmarkPreloadAgainstUpstream(b *testing.B) {
	for _, program := range []string{"bash", "curl", "zstd", "zstdcat", "containerd", "ctr", "etcd", "kube-apiserver"} {
		testenv.Program(b, program)
	}
	release := newLargeRelease(b)
	ours := func(r *rig) {
		r.usedPercent = 100
		r.run(preload)
	}
	upstream := func(r *rig) {
		script := exec.Command("bash", "testdata/upstream-preload.sh", r.repo.URL, r.host.Root, r.host.Launcher)
		script.Stdin = strings.NewReader(release.entries)
		output, err := script.CombinedOutput()
		require.NoError(b, err, "%s", output)
	}

	var reference []containerd.Image
	var oursTook, upstreamTook time.Duration
	measure := func(total *time.Duration, side func(*rig)) {
		took, images := release.preload(b, side)
		if reference == nil {
			reference = images
		}
		require.Equal(b, reference, images, "both sides must end with the same names and digests")
		*total += took
	}
	var runs float64
	for b.Loop() {
		measure(&upstreamTook, upstream)
		measure(&oursTook, ours)
		runs++
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(release.images)*fixture.LargeImageMiB), "images-MiB")
	b.ReportMetric(release.archivesMiB, "archives-MiB")
	b.ReportMetric(oursTook.Seconds()/runs, "preload-s")
	b.ReportMetric(upstreamTook.Seconds()/runs, "upstream-s")
	b.ReportMetric(upstreamTook.Seconds()/oursTook.Seconds(), "x-upstream")
}

func newLargeRelease(b *testing.B) *largeRelease {
	dir := b.TempDir()
	release := &largeRelease{staged: map[string]string{}}
	small := fixture.Release("v1.8.0")
	small[bundle.MetadataFile] = "images:\n"
	small.WriteTo(b, dir)
	for i, archive := range benchArchives {
		var tags []string
		for n := range archive.images {
			tags = append(tags, fmt.Sprintf("docker.io/rancher/%s-%d:v1", archive.name, n))
		}
		if archive.name == "harvester-images" {
			tags[len(tags)/2] = "docker.io/rancher/harvester-upgrade:v1.8.0"
		}
		if archive.group != bundle.Agent {
			release.images = append(release.images, tags...)
		}
		if i == 0 || benchArchives[i-1].group != archive.group {
			small[bundle.MetadataFile] += fmt.Sprintf("  %s:\n", archive.group)
		}
		small[bundle.MetadataFile] += fmt.Sprintf("  - {list: /%[1]s.txt, archive: /%[1]s.tar.zst}\n", archive.name)
		list, packed := "bundle/"+archive.name+".txt", "bundle/"+archive.name+".tar.zst"
		release.entries += fmt.Sprintln(archive.group, list, packed)
		fixture.Files{list: strings.Join(tags, "\n") + "\n", bundle.MetadataFile: small[bundle.MetadataFile]}.WriteTo(b, dir)
		fixture.LargeArchive(b, filepath.Join(dir, packed), tags)

		info, err := os.Stat(filepath.Join(dir, packed))
		require.NoError(b, err)
		release.archivesMiB += float64(info.Size()) / (1 << 20)
		if hostDir := map[bundle.Group]string{bundle.RKE2: rke2ImagesDir, bundle.Agent: agentImagesDir}[archive.group]; hostDir != "" {
			for _, name := range []string{list, packed} {
				release.staged[path.Join(hostDir, path.Base(name))] = checksum(b, filepath.Join(dir, name))
			}
		}
	}
	release.server = httptest.NewServer(http.FileServer(http.Dir(dir)))
	b.Cleanup(release.server.Close)
	return release
}

// preload times one side on a new host, checks what it left, and frees the space.
func (l *largeRelease) preload(b *testing.B, side func(*rig)) (time.Duration, []containerd.Image) {
	r := newRig(b, "v1.7.1", "v1.8.0", nil)
	r.repo = &fixture.Repo{Server: l.server}
	r.host.StartContainerd()
	require.Empty(b, r.host.Images())
	// No run is to pay for the writes of the one before.
	syscall.Sync()
	began := time.Now()
	side(r)
	took := time.Since(began)

	require.ElementsMatch(b, l.images, r.host.Images())
	require.Equal(b, len(l.images), r.completeImages())
	for name, sum := range l.staged {
		require.Equal(b, sum, checksum(b, r.host.Root+name), name)
	}
	images, err := containerd.Runtime{Host: r.host.Host}.Images(b.Context())
	require.NoError(b, err)
	r.host.Ctr(nil, append([]string{"images", "rm", "--sync"}, l.images...)...)
	require.NoError(b, r.host.Remove("/var/lib/rancher"))
	return took, images
}

func checksum(b *testing.B, name string) string {
	file, err := os.Open(name)
	require.NoError(b, err)
	defer file.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	require.NoError(b, err)
	return fmt.Sprintf("%x", digest.Sum(nil))
}

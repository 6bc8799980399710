package machine

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/iso"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
)

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	manifestText = `{"schemaVersion":2,"mediaType":"` + manifestType + `",
"config":{"mediaType":"application/vnd.oci.image.config.v1+json","digest":%q,"size":%d},
"layers":[{"mediaType":"application/vnd.oci.image.layer.v1.tar","digest":%q,"size":%d}]}`
	// The author makes each name an image of its own.
	configText = `{"architecture":"amd64","os":"linux","author":%q,"config":` + iso.IdleConfig + `,"rootfs":{"type":"layers","diff_ids":[%q]}}`
)

// registry has an image that idles for every name but the toolkit's, so that the neighbours' pods run.
type registry struct {
	layer []byte
	blobs sync.Map
}

func newRegistry(idle []byte) *registry {
	var layer bytes.Buffer
	writer := tar.NewWriter(&layer) // A buffer takes everything.
	_ = writer.WriteHeader(&tar.Header{Name: iso.IdleProgram, Mode: 0o755, Size: int64(len(idle))})
	_, _ = writer.Write(idle)
	_ = writer.Close()
	return &registry{layer: layer.Bytes()}
}

func (g *registry) store(blob []byte) (digest string) {
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
	g.blobs.Store(digest, blob)
	return digest
}

func (g *registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	repository, _, isManifest := strings.Cut(r.URL.Path, "/manifests/")
	reference := path.Base(r.URL.Path)
	if isManifest && !strings.HasPrefix(reference, "sha256:") && !kubelet.IsToolkitImage(repository) {
		layer := g.store(g.layer)
		config := fmt.Appendf(nil, configText, r.URL.Path, layer)
		reference = g.store(fmt.Appendf(nil, manifestText, g.store(config), len(config), layer, len(g.layer)))
	}
	blob, found := g.blobs.Load(reference)
	if !found {
		http.NotFound(w, r)
		return
	}
	if isManifest {
		w.Header().Set("Content-Type", manifestType)
	}
	w.Header().Set("Docker-Content-Digest", reference)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blob.([]byte)))
}

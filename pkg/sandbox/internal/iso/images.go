package iso

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// An image that only idles has this program and this configuration.
const (
	IdleProgram = "catatonit"
	IdleConfig  = `{"Cmd":["/` + IdleProgram + `","-P"]}`
)

// Images are the fully qualified images of the two releases.
type Images struct {
	// Source is what the hosts hold at first, and Current what they hold after the preload.
	Source, Current []string
	// Stale are images of the source that cleanup must remove: no pod runs them and nothing protects them.
	Stale []string
}

// archive is one "docker save" archive of the bundle, with its list.
type archive struct {
	group, name string
	images      []string
}

func (a archive) paths() (list, content string) {
	if a.group == "agent" {
		return "/rancherd/images/" + a.name + ".txt", "/rancherd/images/" + a.name + ".tar.zst"
	}
	return "/harvester/images-lists/" + a.name + ".txt", "/harvester/images/" + a.name + ".tar.zst"
}

func upgradeImage(r scenario.Release) string {
	return host.Qualify("rancher/harvester-upgrade:" + r.Harvester)
}

func installerImage(r scenario.Release) string {
	return host.Qualify("rancher/system-agent-installer-rancher:" + r.Rancher)
}

func rke2Tag(r scenario.Release) string { return strings.ReplaceAll(r.Kubernetes, "+", "-") }

// idleImages are the images of Harvester's own that no pod of the sandbox runs.
func idleImages(r scenario.Release) []string {
	return qualified("rancher/harvester-load-balancer:"+r.Harvester, "rancher/harvester-node-disk-manager:"+r.Harvester)
}

func archivesOf(r scenario.Release, arch string, extra ...string) []archive {
	fleet, rke2 := r.RancherDependencies.Fleet.App, fmt.Sprintf(".linux-%s-%s", arch, rke2Tag(r))
	return []archive{
		{"common", "harvester-repo-images-" + r.Harvester, qualified("rancher/harvester-cluster-repo:" + strings.TrimPrefix(r.OS, "Harvester "))},
		{"common", "rancher-images-" + r.Rancher, qualified(
			"rancher/rancher:"+r.Rancher, "rancher/fleet:v"+fleet, "rancher/fleet-agent:v"+fleet,
			"rancher/rancher-webhook:v"+r.RancherDependencies.RancherWebhook.App, "rancher/shell:v0.1.26")},
		{"common", "harvester-images-" + r.Harvester, slices.Concat(idleImages(r), qualified(extra...), qualified(
			"rancher/harvester:"+r.Harvester, upgradeImage(r), r.LoggingChartHarvesterEventRouter,
			"longhornio/longhorn-manager:"+r.Longhorn(), "longhornio/longhorn-engine:"+r.Longhorn(),
			"longhornio/longhorn-instance-manager:"+r.Longhorn(), "registry.suse.com/suse/sles/15.7/virt-launcher:"+r.KubeVirt))},
		{"rke2", "rke2-images" + rke2, qualified("rancher/rke2-runtime:"+rke2Tag(r), "rancher/hardened-kubernetes:"+rke2Tag(r), "rancher/mirrored-pause:3.6")},
		{"rke2", "rke2-images-multus" + rke2, qualified(fmt.Sprintf("rancher/hardened-multus-cni:v4.%d.0", r.Line()))},
		{"agent", "rancherd-bootstrap-images-" + r.Harvester, qualified(installerImage(r), "rancher/system-agent-installer-rke2:"+rke2Tag(r))},
	}
}

func qualified(refs ...string) (images []string) {
	for _, ref := range refs {
		if ref != "" {
			images = append(images, host.Qualify(ref))
		}
	}
	return images
}

// imagesIn lists the images of the archives of some groups.
func imagesIn(archives []archive, groups ...string) (images []string) {
	for _, a := range archives {
		if slices.Contains(groups, a.group) {
			images = append(images, a.images...)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// tree gives the content of files by path.
type tree map[string][]byte

// save writes images as "docker save | zstd" does. Each has one layer, with the files that contents gives it,
// and the idle program unless that is nil.
func save(images []string, arch string, contents map[string]tree, idle []byte) ([]byte, error) {
	type entry struct {
		Config           string
		RepoTags, Layers []string
	}
	var manifest []entry
	files := tree{}
	for _, image := range images {
		content, runs := tree{"/etc/image-name": []byte(image)}, "{}"
		if idle != nil {
			content[IdleProgram], runs = idle, IdleConfig
		}
		maps.Copy(content, contents[image])
		layer, err := content.tar()
		if err != nil {
			return nil, err
		}
		config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, arch, runs, sha256.Sum256(layer))
		layerPath, configPath := fmt.Sprintf("%x/layer.tar", sha256.Sum256(layer)), fmt.Sprintf("%x.json", sha256.Sum256(config))
		files[layerPath], files[configPath] = layer, config
		// Docker leaves its own registry out of the tags.
		manifest = append(manifest, entry{Config: configPath, RepoTags: []string{strings.TrimPrefix(image, "docker.io/")}, Layers: []string{layerPath}})
	}
	var err error
	if files["manifest.json"], err = json.Marshal(manifest); err != nil {
		return nil, err
	}
	plain, err := files.tar()
	if err != nil {
		return nil, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(plain, nil), nil
}

// tar puts the files in order of name, which leaves manifest.json last, as Docker does. Programs are executable.
func (t tree) tar() ([]byte, error) {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		header := &tar.Header{Name: strings.TrimPrefix(name, "/"), Size: int64(len(t[name])), Mode: 0o644}
		if bytes.HasPrefix(t[name], []byte("#!")) || bytes.HasPrefix(t[name], []byte("\x7fELF")) {
			header.Mode = 0o755
		}
		headerErr := writer.WriteHeader(header)
		if _, err := writer.Write(t[name]); headerErr != nil || err != nil {
			return nil, errors.Join(headerErr, err)
		}
	}
	err := writer.Close()
	return out.Bytes(), err
}

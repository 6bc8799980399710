package host

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	// The containerd namespace that holds the kubelet's images.
	kubeletNamespace = "k8s.io"
	manifestType     = "application/vnd.docker.distribution.manifest.v2+json"
)

// Qualify gives an image reference the registry and tag that a runtime assumes.
func Qualify(ref string) string {
	first, _, nested := strings.Cut(ref, "/")
	switch {
	case !nested:
		ref = "docker.io/library/" + ref
	case !strings.ContainsAny(first, ".:") && first != "localhost":
		ref = "docker.io/" + ref
	}
	if !strings.Contains(ref[strings.LastIndex(ref, "/"):], ":") {
		ref += ":latest"
	}
	return ref
}

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Pull adds an image, as a registry would supply it, unless the host has it. It returns the image's ID.
func (h *Host) Pull(ref string) (id string) {
	ref = Qualify(ref)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.images[ref] == "" {
		addImage(h.images, ref, digest([]byte(ref)))
	}
	return h.images[ref]
}

// addImage stores an image as containerd does: under its name, and under its ID as well.
func addImage(store map[string]string, name, id string) { store[name], store[id] = id, id }

// Images lists the names of the host's images, without their IDs.
func (h *Host) Images() []string {
	images := h.imageIDs()
	maps.DeleteFunc(images, func(name, id string) bool { return name == id })
	return slices.Sorted(maps.Keys(images))
}

func (h *Host) imageIDs() map[string]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.images)
}

func ctr(c *call) (string, error) {
	set := flags()
	address := set.StringP("address", "a", "/run/containerd/containerd.sock", "")
	namespace := set.StringP("namespace", "n", "default", "")
	quiet := set.BoolP("quiet", "q", false, "")
	set.Bool("no-unpack", false, "")
	if set.Parse(c.args) != nil || *namespace != kubeletNamespace {
		return "", c.unsupported()
	}
	if *address != criSocket {
		return "", fmt.Errorf("failed to dial %q: no such file or directory", *address)
	}
	h, images := c.host, c.host.imageIDs()
	var out strings.Builder
	switch command := strings.Join(set.Args(), " "); {
	case command == "images import -":
		return "", h.importArchive(c.stdin)
	case command == "images ls":
		if !*quiet {
			fmt.Fprintln(&out, "REF TYPE DIGEST SIZE PLATFORMS LABELS")
		}
		for _, name := range slices.Sorted(maps.Keys(images)) {
			if *quiet {
				fmt.Fprintln(&out, name)
				continue
			}
			labels := "io.cri-containerd.image=managed"
			if isPinned(name) {
				labels += ",io.cri-containerd.pinned=pinned"
			}
			// The digest is that of the manifest, not the ID.
			fmt.Fprintln(&out, name, manifestType, digest([]byte(images[name])), "1.0 MiB", "linux/amd64", labels)
		}
	case command == "containers ls" && !*quiet:
		fmt.Fprintln(&out, "CONTAINER IMAGE RUNTIME")
		_, containers := h.listRuntime()
		for _, container := range containers {
			fmt.Fprintln(&out, container.ID, container.imageName, "io.containerd.runc.v2")
		}
	case strings.HasPrefix(command, "images rm "):
		// Only the given names go, and one that is absent is no error.
		for _, name := range set.Args()[2:] {
			h.update(func() { delete(h.images, name) })
			fmt.Fprintln(&out, name)
		}
	default:
		return "", c.unsupported()
	}
	return out.String(), nil
}

// isPinned reports whether containerd protects an image, as it does that of pods' sandboxes.
func isPinned(name string) bool { return strings.Contains(name, "/mirrored-pause:") }

// importArchive loads the output of "docker save". An archive that lacks a part adds nothing.
func (h *Host) importArchive(archive io.Reader) error {
	files := map[string][]byte{}
	for reader := tar.NewReader(archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			files[header.Name], err = io.ReadAll(reader)
		}
		if err != nil {
			return err
		}
	}
	var manifest []struct {
		Config           string
		RepoTags, Layers []string
	}
	if json.Unmarshal(files["manifest.json"], &manifest) != nil {
		return errors.New("unrecognized image format")
	}
	imported := map[string]string{}
	for _, image := range manifest {
		for _, part := range append(image.Layers, image.Config) {
			if files[part] == nil {
				return fmt.Errorf("%s is not in the archive", part)
			}
		}
		for _, tag := range image.RepoTags {
			addImage(imported, Qualify(tag), digest(files[image.Config]))
		}
	}
	h.update(func() { maps.Copy(h.images, imported) })
	return nil
}

// importStagedArchives loads the archives that RKE2 finds when it starts.
func (h *Host) importStagedArchives() error {
	dir := h.Path(rke2Dir + "/agent/images")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".tar.zst") {
			continue
		}
		if err := h.importCompressed(filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("import %s: %w", entry.Name(), err)
		}
	}
	return nil
}

func (h *Host) importCompressed(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	archive, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer archive.Close()
	return h.importArchive(archive)
}

// removeImage removes an image with all its tags. Like containerd, it does so even if a container uses it.
func (h *Host) removeImage(ref string) (stdout string, err error) {
	h.update(func() {
		id := h.images[Qualify(ref)]
		for tag, other := range h.images {
			if other == id || other == ref {
				delete(h.images, tag)
				stdout += "Deleted: " + tag + "\n"
			}
		}
	})
	if stdout == "" {
		return "", fmt.Errorf("no such image %s", ref)
	}
	return stdout, nil
}

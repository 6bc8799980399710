// Package iso builds a small but real Harvester ISO for a scenario, and serves it over HTTP.
package iso

import (
	"bytes"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	// The sandbox's Nodes are amd64 on any machine.
	nodeArch, otherArch = "amd64", "arm64"

	listsArchive = "bundle/harvester/images-lists-archive/"
)

var errorPage = []byte("<!DOCTYPE html>\n<html><head><title>Not available</title></head><body>" +
	strings.Repeat("<p>The file that you asked for is not available.</p>\n", 8) + "</body></html>\n")

// Options give an ISO what the neighbours contribute to it.
type Options struct {
	// Dir receives the image.
	Dir      string
	Scenario *scenario.Scenario
	// Helm is the path of the real helm.
	Helm         string
	RancherChart []byte
	// UpgradeImageFiles go into rancher/harvester-upgrade, by path.
	UpgradeImageFiles map[string][]byte
	// Real is set if a real machine is upgraded from the ISO.
	Real *RealFiles
}

// RealFiles replace what only a stand-in could mount or run.
type RealFiles struct {
	RootFS, Elemental, Helm []byte
	// Idle is catatonit, which every image then runs.
	Idle []byte
}

// ISO is a built image.
type ISO struct {
	Path string
	// Checksum is the SHA-512 that the Version states.
	Checksum string
	Images   Images
	// Elemental is the content of the release's elemental program.
	Elemental []byte
	// RootFS is the content of rootfs.squashfs.
	RootFS []byte

	fault scenario.ISOFault
}

// Build writes the ISO.
func Build(opts Options) (*ISO, error) {
	s, arch := opts.Scenario, nodeArch
	if s.ISO.Fault == scenario.OtherArch {
		arch = otherArch
	}
	image := &ISO{
		Path:      filepath.Join(opts.Dir, fmt.Sprintf("harvester-%s-%s.iso", s.Release.Harvester, arch)),
		Elemental: fmt.Appendf(nil, "#!/bin/sh\necho 'the elemental of %s is a stand-in: run it through the launcher' >&2\nexit 126\n", s.Release.Harvester),
		RootFS:    host.RootFS(s.Release.OS),
		fault:     s.ISO.Fault,
	}
	if opts.Real != nil {
		image.Elemental, image.RootFS = opts.Real.Elemental, opts.Real.RootFS
	}
	source, target := archivesOf(s.Source(), nodeArch), archivesOf(s.Release, arch, s.ISO.ToolkitImage, s.ISO.OtherToolkitImage)
	image.Images = Images{Source: imagesIn(source, "common", "rke2"), Current: imagesIn(target, "common", "rke2")}
	image.Images.Stale = slices.DeleteFunc(idleImages(s.Source()), func(name string) bool { return slices.Contains(image.Images.Current, name) })

	files, err := image.layOut(opts, arch, source, target)
	if err == nil {
		err = write(image.Path, files)
	}
	if err == nil {
		err = image.spoilAndSum()
	}
	if err != nil {
		return nil, fmt.Errorf("build the ISO: %w", err)
	}
	return image, nil
}

func (i *ISO) layOut(opts Options, arch string, source, target []archive) (files tree, err error) {
	s, release := opts.Scenario, opts.Scenario.Release
	contents := map[string]tree{
		upgradeImage(release): {"/usr/local/bin/elemental": i.Elemental},
		installerImage(release): {
			"/helm": []byte("#!/bin/sh\nexec " + host.ShellQuote(opts.Helm) + " \"$@\"\n"),
			"/rancher-" + strings.TrimPrefix(release.Rancher, "v") + ".tgz": opts.RancherChart,
		},
	}
	if image := s.ISO.ToolkitImage; image != "" {
		contents[host.Qualify(image)] = tree{"/usr/bin/upgrade-toolkit": nil, "/usr/share/harvester-upgrade-manager/toolkit": nil}
	}
	if image := s.ISO.OtherToolkitImage; image != "" {
		contents[host.Qualify(image)] = tree{"/usr/local/bin/upgrade-toolkit": nil, "/usr/local/bin/upgrade_node.sh": nil}
	}
	maps.Copy(contents[upgradeImage(release)], opts.UpgradeImageFiles)
	var idle []byte
	if opts.Real != nil {
		contents[installerImage(release)]["/helm"], idle = opts.Real.Helm, opts.Real.Idle
	}

	loader := "bootx64.efi"
	if arch == otherArch {
		loader = "bootaa64.efi"
	}
	files = tree{
		"rootfs.squashfs":     i.RootFS,
		"boot/grub2/grub.cfg": []byte("menuentry \"Harvester Installer\" {}\n"),
		"EFI/BOOT/" + loader:  []byte("MZ"),
	}
	if i.fault == scenario.NetInstall {
		target = target[:1]
	} else {
		files[listsArchive+"current/image_list_all.txt"] = lines(imagesIn(target, "common", "rke2", "agent"))
		if s.ISO.CurrentList == "empty" {
			files[listsArchive+"current/image_list_all.txt"] = nil
		}
		if s.ISO.SourceList != "missing" {
			files[listsArchive+s.From+"/image_list_all.txt"] = lines(imagesIn(source, "common", "rke2", "agent"))
		}
	}

	type entry struct {
		List    string `json:"list"`
		Archive string `json:"archive"`
	}
	groups := map[string][]entry{}
	for _, a := range target {
		list, content := a.paths()
		groups[a.group] = append(groups[a.group], entry{list, content})
		files["bundle"+list] = lines(a.images)
		if files["bundle"+content], err = save(a.images, arch, contents, idle); err != nil {
			return nil, err
		}
	}
	if files["bundle/metadata.yaml"], err = yaml.Marshal(map[string]map[string][]entry{"images": groups}); err != nil {
		return nil, err
	}
	if i.fault == scenario.ReleaseLacksKeys {
		release.Kubernetes, release.Rancher = "", ""
	}
	files["harvester-release.yaml"], err = yaml.Marshal(release)
	return files, err
}

func lines(items []string) []byte { return []byte(strings.Join(items, "\n") + "\n") }

func write(path string, files tree) error {
	image, err := master(files)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, image, 0o644))
}

// spoilAndSum applies the faults of the file as a whole. The checksum is that of the result, so
// that only the wrong checksum is reported as one.
func (i *ISO) spoilAndSum() error {
	content, err := os.ReadFile(i.Path)
	if err != nil {
		return err
	}
	switch i.fault {
	case scenario.HTMLPage:
		content = errorPage
	case scenario.Truncated:
		content = content[:len(content)/2]
	}
	sum := sha512.Sum512(content)
	if i.fault == scenario.WrongChecksum {
		sum[0]++
	}
	i.Checksum = hex.EncodeToString(sum[:])
	return os.WriteFile(i.Path, content, 0o644)
}

// Serve offers the ISO on a free loopback port until stop is called.
func (i *ISO) Serve() (url string, stop func() error, err error) {
	content, err := os.ReadFile(i.Path)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	path := "/" + filepath.Base(i.Path)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != path || i.fault == scenario.NotFound:
			http.NotFound(w, r)
		case i.fault == scenario.NotFoundPage:
			w.WriteHeader(http.StatusNotFound)
			_, _ = w.Write(errorPage)
		default:
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends with stop.
	return "http://" + listener.Addr().String() + path, server.Close, nil
}

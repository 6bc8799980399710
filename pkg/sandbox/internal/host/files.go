package host

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	rke2Dir      = "/var/lib/rancher/rke2"
	rke2Bin      = rke2Dir + "/bin"
	statePath    = "/run/initramfs/cos-state"
	criSocket    = "/run/k3s/containerd/containerd.sock"
	maxLinkDepth = 40
	// placeholder fills the files of programs that the launcher plays.
	placeholder = "#!/bin/sh\necho \"$0 is a stand-in: run it through the sandbox's launcher\" >&2\nexit 126\n"
)

var releaseCandidate = regexp.MustCompile(`-rc\d+`)

// Path gives the local path of a path as the host sees it. Symbolic links resolve inside the host, as under chroot.
func (h *Host) Path(hostPath string) string {
	resolved, rest := "/", strings.Split(hostPath, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(filepath.Join(h.opts.Root, next))
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > maxLinkDepth {
			return filepath.Join(h.opts.Root, "too-many-levels-of-symbolic-links")
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return filepath.Join(h.opts.Root, resolved)
}

// writeFiles writes files by host path. A path that ends in a slash is a folder.
func (h *Host) writeFiles(mode os.FileMode, files map[string]string) error {
	for name, content := range files {
		dir, base := path.Split(name)
		if err := os.MkdirAll(h.Path(dir), 0o755); err != nil {
			return err
		}
		if base == "" {
			continue
		}
		if err := os.WriteFile(h.Path(name), []byte(content), mode); err != nil {
			return err
		}
	}
	return nil
}

// install writes what the Harvester installer leaves on a disk.
func (h *Host) install() error {
	mac := func(index int) string {
		sum := crc32.ChecksumIEEE([]byte(h.opts.Name))
		return fmt.Sprintf("52:54:00:%02x:%02x:%02x\n", byte(sum>>8), byte(sum), index)
	}
	files := map[string]string{
		"/etc/hostname":                                   h.opts.Name + "\n",
		"/etc/bash.bashrc.local":                          "export PATH=$PATH:" + rke2Bin + "\n",
		"/etc/ssh/sshd_config.d/sftp.conf":                "Subsystem sftp /usr/lib/ssh/sftp-server\n",
		"/etc/rancher/rke2/config.yaml.d/50-rancher.yaml": "node-name: " + h.opts.Name + "\n",
		"/oem/90_custom.yaml":                             "name: Harvester Configuration\nstages: {}\n",
		"/oem/harvester.config":                           fmt.Sprintf("os:\n  hostname: %s\n  externalstorage:\n    enabled: %t\n", h.opts.Name, h.opts.Multipath),
		"/proc/sys/kernel/hostname":                       h.opts.Name + "\n",
		"/sys/class/net/lo/address":                       "00:00:00:00:00:00\n",
		"/sys/class/net/mgmt-bo/address":                  mac(1),
		"/sys/class/net/enp1s0/address":                   mac(1),
		"/sys/class/net/enp1s0/bonding_slave/perm_hwaddr": mac(1),
		"/sys/class/net/enp2s0/address":                   mac(1), // A bond gives all its members one address.
		"/sys/class/net/enp2s0/bonding_slave/perm_hwaddr": mac(2),
		statePath + "/cOS/active.img":                     h.state.OS,
		statePath + "/cOS/passive.img":                    h.state.OS,
		statePath + "/state.yaml":                         "state:\n  label: COS_STATE\n",
		"/usr/local/":                                     "",
		"/var/lib/kubelet/cpu_manager_state":              `{"policyName":"none"}`,
		"/var/lib/rancher/agent/images/":                  "",
		rke2Dir + "/agent/images/":                        "",
	}
	if h.opts.Server {
		files[rke2Dir+"/server/manifests/rke2-multus.yaml"] = "kind: HelmChart\n"
		files[rke2Dir+"/server/manifests/rke2-canal-config.yaml"] = "kind: HelmChartConfig\n"
	}
	programs := map[string]string{}
	for _, name := range slices.AppendSeq(slices.Clone(elementalHelpers), maps.Keys(systemPrograms)) {
		programs[name] = placeholder
	}
	return errors.Join(h.writeFiles(0o644, files), h.writeFiles(0o755, programs), h.writeRKE2(h.state.Kubernetes),
		h.IssueCertificates(CertificateLife), os.Symlink("usr/bin", h.Path("/bin")), os.Symlink("usr/sbin", h.Path("/sbin")))
}

// writeRKE2 unpacks a version of RKE2 and points the absolute bin link at it.
func (h *Host) writeRKE2(version string) error {
	bin := path.Join(rke2Dir, "data", strings.ReplaceAll(version, "+", "-"), "bin")
	if err := h.writeFiles(0o755, map[string]string{bin + "/ctr": placeholder, bin + "/crictl": placeholder, bin + "/kubectl": placeholder}); err != nil {
		return err
	}
	link := filepath.Join(h.Path(rke2Dir), "bin")
	if err := os.Symlink(bin, link+".new"); err != nil {
		return err
	}
	return os.Rename(link+".new", link)
}

// writeBootFiles empties what lives in memory and writes what a boot brings.
func (h *Host) writeBootFiles(state State) error {
	// The state partition is mounted below /run, but it is on the disk.
	mounted, aside := h.Path(statePath), h.Path("/state-partition")
	if err := errors.Join(
		os.Rename(mounted, aside), os.RemoveAll(h.Path("/run")), os.RemoveAll(h.Path("/tmp")),
		os.MkdirAll(filepath.Dir(mounted), 0o755), os.Rename(aside, mounted),
	); err != nil {
		return err
	}
	files := map[string]string{
		"/etc/os-release":                 osRelease(state.OS),
		"/proc/sys/kernel/random/boot_id": state.BootID + "\n",
		"/run/systemd/system/":            "",
		"/tmp/":                           "",
		criSocket:                         "",
		rke2Dir + "/agent/pod-manifests/kube-proxy.yaml": "kind: Pod\n",
	}
	if read(h, &h.onFallback) {
		files["/run/cos/passive_mode"] = "1"
	}
	if h.opts.Server {
		files[rke2Dir+"/agent/pod-manifests/etcd.yaml"] = "kind: Pod\n"
	}
	return h.writeFiles(0o644, files)
}

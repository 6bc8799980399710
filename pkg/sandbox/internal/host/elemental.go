package host

import (
	"errors"
	"fmt"
	"os"
	"path"

	"sigs.k8s.io/yaml"
)

// The size in MiB that a Harvester root file system needs.
const systemImageSize = 3072

// elementalHelpers are programs that only elemental runs.
var elementalHelpers = []string{"/usr/bin/rsync", "/usr/sbin/mkfs.ext2", "/usr/sbin/losetup", "/usr/sbin/tune2fs"}

// elemental stages the OS of a mounted root file system for the next boot. It copies the OS to a
// folder and from there to a sparse image, and notices a lack of room only for the first.
func elemental(c *call) (string, error) {
	set := flags()
	logFile := set.String("logfile", "", "")
	directory := set.String("directory", "", "")
	configDir := set.String("config-dir", "/etc/elemental", "")
	set.Bool("debug", false, "")
	if set.Parse(c.args) != nil || set.NArg() != 1 {
		return "", c.unsupported()
	}
	if set.Arg(0) == "version" {
		return "v1.1.7\n", nil
	}
	if set.Arg(0) != "upgrade" {
		return "", c.unsupported()
	}

	h := c.host
	osName, err := c.checkUpgrade(*directory, *configDir)
	_, free, _ := h.stateSpace()
	if err == nil && free < osSize {
		err = errors.New("rsync: no space left on device")
	}
	if err == nil {
		err = h.replaceActiveImage(osName)
	}
	outcome := "Upgrade completed\n"
	if err != nil {
		outcome = fmt.Sprintf("Upgrade failed: %v\n", err)
	}
	if *logFile != "" {
		err = errors.Join(err, os.WriteFile(h.Path(*logFile), []byte(outcome), 0o644))
	}
	if err != nil {
		return "", err
	}
	h.update(func() {
		h.stagedOS, h.stagedCorrupt = osName, free < 2*osSize
		h.elementalRuns++
	})
	if h.opts.OnElemental != nil {
		h.opts.OnElemental(h.BootID())
	}
	return outcome, nil
}

// checkUpgrade fails as elemental does on a host that is not prepared, and otherwise names the new OS.
func (c *call) checkUpgrade(directory, configDir string) (string, error) {
	h := c.host
	for _, helper := range elementalHelpers {
		if _, err := os.Stat(h.Path(helper)); err != nil {
			return "", fmt.Errorf("exec: %q: executable file not found in $PATH", path.Base(helper))
		}
	}
	var config struct {
		Upgrade struct{ System struct{ Size int } }
	}
	content, err := os.ReadFile(h.Path(path.Join(configDir, "config.yaml")))
	if err != nil || yaml.Unmarshal(content, &config) != nil || config.Upgrade.System.Size < systemImageSize {
		return "", fmt.Errorf("no space left in the new image: upgrade.system.size must be at least %d", systemImageSize)
	}
	var state struct{ State struct{ Label string } }
	if content, err := os.ReadFile(h.Path(statePath + "/state.yaml")); err == nil {
		if yaml.Unmarshal(content, &state) != nil || state.State.Label == "" {
			return "", errors.New("state.yaml gives no label for the state partition")
		}
	}
	if h.opts.Multipath && c.mountedAt("/run/cos/state") != stateLabel {
		return "", errors.New("the state partition is a read-only file system")
	}
	source := c.mountedAt(directory)
	if source == "" {
		return "", fmt.Errorf("no root file system is mounted at %q", directory)
	}
	return h.osInRootFS(source)
}

// replaceActiveImage makes the old active image the fallback.
func (h *Host) replaceActiveImage(osName string) error {
	images := h.Path(statePath + "/cOS")
	return errors.Join(
		os.WriteFile(images+"/transition.img", []byte(osName), 0o644),
		os.Rename(images+"/active.img", images+"/passive.img"),
		os.Rename(images+"/transition.img", images+"/active.img"),
	)
}

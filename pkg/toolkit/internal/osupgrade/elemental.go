package osupgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// LogPrefix begins the names of elemental's logs in ScratchDir. They sort by age.
const LogPrefix = "elemental-upgrade-"

const (
	elementalProgram = "/tmp/elemental"
	configDir        = "/tmp/upgrade-elemental-config"
	rootFSMount      = "/tmp/upgrade-rootfs"
	stateLabel       = "COS_STATE"
	multipathMount   = "/run/cos/state"
	elementalConfig  = "upgrade:\n  system:\n    size: %d\n"
	imageMiB         = 3072
	// imageLimit is for commands that go through a whole OS image.
	imageLimit = time.Hour
)

// elementalHelpers are the host's programs that elemental builds an image with.
var elementalHelpers = []string{"rsync", "mkfs.ext2", "losetup", "tune2fs"}

// TryElemental starts an elemental program as Write will. It is linked dynamically, against the
// libraries of a newer OS.
func (t Target) TryElemental(ctx context.Context, elemental string) error {
	remove, err := install(t.Host, elemental)
	if err != nil {
		return err
	}
	defer remove()
	if _, err = t.Host.Output(ctx, elementalProgram, "version"); err != nil && ctx.Err() == nil {
		remedy := "make /tmp on the node a place where root can run programs (not mounted noexec), and check that the ISO is for this node's architecture"
		if text := err.Error(); strings.Contains(text, "GLIBC") || strings.Contains(text, "shared libraries") {
			remedy = "upgrade to the newest patch of the running release first; if this stays, use Harvester's built-in upgrade, which brings elemental's libraries"
		}
		err = step.Finding{Message: fmt.Sprintf("the elemental of %s does not run on this host: %v", t.OS, err), Remedy: remedy}
	}
	return errors.Join(err, t.Host.Require(elementalHelpers...))
}

func install(h *host.Host, elemental string) (remove func(), err error) {
	program, err := h.Path(elemental)
	if err != nil {
		return nil, err
	}
	return func() { warnOf(h.Remove(elementalProgram)) }, h.Install(program, elementalProgram)
}

// Write installs the OS in a root file system image, with an elemental program. Both are paths on
// the host. The mounts end with the pod, so they cannot be steps of their own.
func (t Target) Write(ctx context.Context, rootFS, elemental string) error {
	h := t.Host
	remove, err := install(h, elemental)
	if err != nil {
		return err
	}
	defer remove()
	defer func() { warnOf(h.Remove(configDir)) }()
	if err := errors.Join(h.Remove(configDir), h.Write(configDir+"/config.yaml", fmt.Sprintf(elementalConfig, imageMiB))); err != nil {
		return err
	}
	release, err := mountImage(ctx, h, rootFS, rootFSMount)
	if err != nil {
		return err
	}
	defer release()
	device, err := h.Output(ctx, "blkid", "-L", stateLabel)
	if err != nil {
		return err
	}
	// On a multipath boot disk, elemental's own mount of the partition would be read-only.
	if strings.Contains(device, "mapper") {
		if err := mount(ctx, h, multipathMount, "-L", stateLabel); err != nil {
			return err
		}
		defer unmount(ctx, h, multipathMount)
	}
	return t.runElemental(ctx)
}

func (t Target) runElemental(ctx context.Context) error {
	h := t.Host
	boot, bootErr := h.BootID()
	active, activeErr := inode(h, activeFile)
	log := ScratchDir + "/" + LogPrefix + time.Now().UTC().Format("20060102150405") + ".log"
	if err := errors.Join(bootErr, activeErr, ctx.Err(), h.Remove(log)); err != nil {
		return err
	}
	run := marker{Plan: t.Plan, OS: t.OS, BootID: boot, Log: log, ActiveImage: active}
	if err := run.write(h); err != nil {
		return err
	}
	// Stopping elemental could leave the host with no image to boot.
	_, err := h.Exec(context.WithoutCancel(ctx), host.Command{Limit: imageLimit, Args: []string{
		elementalProgram, "upgrade", "--logfile", log, "--directory", rootFSMount, "--config-dir", configDir, "--debug",
	}})
	if err != nil {
		return step.Permanent(describeFailure(h, log, err))
	}
	run.Completed = true
	return run.write(h)
}

func describeFailure(h *host.Host, log string, err error) error {
	var failure *host.CommandError
	content, _ := h.Read(log)
	if len(content) == 0 || !errors.As(err, &failure) {
		return fmt.Errorf("elemental failed: %w", err)
	}
	// The whole log stays on the host: at debug level it may quote the host's configuration.
	return fmt.Errorf("elemental failed (%w): %s\n%s ends with:\n%s", failure.Err, failure.Output, log, host.Tail(string(content)))
}

func mount(ctx context.Context, h *host.Host, point string, source ...string) error {
	if err := h.MakeDir(point); err != nil {
		return err
	}
	return h.Run(ctx, append(append([]string{"mount"}, source...), point)...)
}

func mountImage(ctx context.Context, h *host.Host, image, point string) (release func(), err error) {
	if err := errors.Join(h.Require("umount"), h.Remove(point)); err != nil {
		return nil, err
	}
	return func() {
		if unmount(ctx, h, point) {
			warnOf(h.Remove(point))
		}
	}, mount(ctx, h, point, "-o", "loop,ro", image)
}

func unmount(ctx context.Context, h *host.Host, point string) (done bool) {
	err := h.Run(context.WithoutCancel(ctx), "umount", point)
	warnOf(err)
	return err == nil
}

// warnOf is for leftovers that go with the pod or the reboot anyway.
func warnOf(err error) {
	if err != nil {
		logrus.WithError(err).Warn("Could not tidy up after elemental")
	}
}

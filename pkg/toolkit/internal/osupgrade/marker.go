// Package osupgrade writes a new OS with elemental, at most once in a boot. A second run would
// replace the fallback image, which is the host's only way back, with the new one.
package osupgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// ScratchDir is on the persistent partition.
const ScratchDir = "/usr/local/upgrade_tmp"

// MarkerFile outlives the pod and the boot in which elemental ran.
const MarkerFile = ScratchDir + "/os-upgrade.json"

// markerFormat rises only for a change that an older toolkit would misread.
const markerFormat = 1

// completedLine ends the log of a run that succeeded.
const completedLine = "Upgrade completed"

// marker describes the last run of elemental. It is written before the run, and again after it.
type marker struct {
	Format int `json:"format"`
	// Plan is the UID of the plan that the run was for.
	Plan      string `json:"plan"`
	OS        string `json:"os"`
	BootID    string `json:"bootID"`
	Completed bool   `json:"completed"`
	// Log and ActiveImage, the inode of the image that was booted before the run, tell how far
	// elemental got if the pod was killed before it could note the end.
	Log         string `json:"log"`
	ActiveImage uint64 `json:"activeImage"`
}

func (m marker) write(h *host.Host) error {
	m.Format = markerFormat
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return h.Write(MarkerFile, string(content)+"\n")
}

// readMarker returns the zero marker if elemental has never run.
func readMarker(h *host.Host) (marker, error) {
	var m marker
	content, err := h.Read(MarkerFile)
	if content == nil || err != nil {
		return m, err
	}
	if json.Unmarshal(content, &m) != nil || m.Format != markerFormat {
		return m, step.Finding{
			Message: fmt.Sprintf("%s is not a marker of format %d, so whether the OS has been written is unknown", MarkerFile, markerFormat),
			Remedy:  "reboot the node once it runs no VM, remove the file and create a new plan: kubectl upgradeplan retry",
		}
	}
	if m.Completed {
		return m, nil
	}
	log, err := h.Read(m.Log)
	if err != nil {
		return m, err
	}
	// Elemental builds the new image beside the active one, makes that the fallback, and renames the new one last.
	// PrepareStatePartition may replace the active image too, but then leaves no fallback.
	active, activeErr := inode(h, activeFile)
	passive, passiveErr := inode(h, passiveImage)
	replaced := active != 0 && active != m.ActiveImage && (passive != 0 || m.ActiveImage == 0)
	m.Completed = replaced || bytes.Contains(log, []byte(completedLine))
	return m, errors.Join(activeErr, passiveErr)
}

// inode returns 0 if there is no such file.
func inode(h *host.Host, name string) (uint64, error) {
	info, err := h.Stat(name)
	if info == nil || err != nil {
		return 0, err
	}
	return info.Sys().(*syscall.Stat_t).Ino, nil
}

// Progress is how far a host has got towards an OS.
type Progress int

// The values of Progress, in order.
const (
	// NotWritten means that elemental has to run.
	NotWritten Progress = iota
	// AwaitsReboot means that it has run in this boot.
	AwaitsReboot
	// Running means that the host has booted the OS.
	Running
)

// Target is the OS that one plan wants on a host.
type Target struct {
	Host *host.Host
	// Plan is the plan's UID.
	Plan string
	OS   string
}

// Progress looks at the host. One that has booted its fallback after this plan wrote the OS is a
// permanent failure, since writing the same again would only repeat it. A new plan may try again.
func (t Target) Progress() (Progress, error) {
	running, err := t.Host.OS()
	if err != nil || running == t.OS {
		return Running, err
	}
	boot, err := t.Host.BootID()
	if err != nil {
		return NotWritten, err
	}
	last, err := readMarker(t.Host)
	switch {
	case err != nil || !last.Completed:
		return NotWritten, err
	case last.BootID == boot && last.OS == t.OS:
		return AwaitsReboot, nil
	case last.BootID == boot:
		err = step.Finding{
			Message: fmt.Sprintf("%s has been written in this boot, so %s cannot be", last.OS, t.OS),
			Remedy:  "reboot the node once it runs no VM, and create a new plan: kubectl upgradeplan retry",
		}
	case last.Plan == t.Plan && last.OS == t.OS:
		err = fmt.Errorf("the node rebooted after %s was written, and came back on %s: the new OS did not boot; see %s on the node, and create a new plan to try again",
			t.OS, running, last.Log)
	}
	return NotWritten, step.Permanent(err)
}

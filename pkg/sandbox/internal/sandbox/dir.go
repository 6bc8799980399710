package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// What a sandbox keeps in its folder.
const (
	lockFile       = ".upgrade-sandbox"
	kubeconfigFile = "kubeconfig"
	versionFile    = "version.yaml"
	readyFile      = "ready"
	reportFile     = "report.json"
	planeDir       = "control-plane"
	hostsDir       = "hosts"
	logsDir        = "logs"
	// workDir holds what nobody needs to look at.
	workDir = "work"
)

func (s *Sandbox) path(elements ...string) string {
	return filepath.Join(s.opts.Dir, filepath.Join(elements...))
}

// claimDir locks the folder and clears what an earlier sandbox left. It deletes nothing of anyone else's.
func (s *Sandbox) claimDir() error {
	own := []string{readyFile, reportFile, kubeconfigFile, versionFile, planeDir, hostsDir, logsDir, workDir}
	if _, err := os.Stat(s.path(lockFile)); err != nil {
		for _, name := range own {
			if _, err := os.Lstat(s.path(name)); err == nil {
				return fmt.Errorf("%s exists and is not a sandbox's: choose another folder", s.path(name))
			}
		}
	}
	if err := os.MkdirAll(s.opts.Dir, 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(s.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	s.onClose(lock.Close)
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox is using %s: %w", s.opts.Dir, err)
	}
	for _, name := range own {
		err = errors.Join(err, os.RemoveAll(s.path(name)))
	}
	s.onClose(func() error { return os.RemoveAll(s.path(readyFile)) })
	return errors.Join(err, os.MkdirAll(s.path(logsDir, "hosts"), 0o700), os.MkdirAll(s.path(workDir), 0o700))
}

// writeFile writes a file that someone may be waiting for, so it appears whole.
func (s *Sandbox) writeFile(name string, content []byte) error {
	return renameio.WriteFile(s.path(name), content, 0o600, renameio.WithTempDir(s.opts.Dir))
}

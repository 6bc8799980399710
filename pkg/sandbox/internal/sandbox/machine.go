package sandbox

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/iso"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/machine"
)

// Machine is the guest that Options asked for.
func (s *Sandbox) Machine() *machine.Machine { return s.machine }

func (s *Sandbox) isGuest(node string) bool { return s.opts.Guest != nil && s.opts.Guest.Node == node }

// realKubelet gives nil for a node whose kubelet is a stand-in.
func (s *Sandbox) realKubelet(node string) http.Handler {
	if !s.isGuest(node) {
		return nil
	}
	return s.machine.Kubelet()
}

// reach gives the address at which this process finds one of a node's pods.
func (s *Sandbox) reach(node, address string) (string, error) {
	if !s.isGuest(node) {
		return address, nil
	}
	return s.machine.Reach(address)
}

// realFiles reads what an ISO must hold for a guest. It gives nil if there is no guest.
func (s *Sandbox) realFiles() (*iso.RealFiles, error) {
	if s.opts.Guest == nil {
		return nil, nil
	}
	var failure error
	read := func(elements ...string) []byte {
		content, err := os.ReadFile(filepath.Join(elements...))
		failure = errors.Join(failure, err)
		return content
	}
	parts := s.opts.Guest.Parts
	files := &iso.RealFiles{RootFS: read(parts, "rootfs.squashfs"), Elemental: read(parts, "elemental"), Idle: read(parts, "catatonit"), Helm: read(s.helm)}
	return files, failure
}

func (s *Sandbox) startGuest(ctx context.Context) (err error) {
	if s.opts.Guest == nil {
		return nil
	}
	node := s.opts.Guest.Node
	if s.machine, err = machine.Start(ctx, machine.Options{
		Guest: *s.opts.Guest, Dir: s.path(workDir, "guest"), Log: s.path(logsDir, "hosts", node+".log"),
		ISO: s.iso.Path, Kubernetes: s.opts.Scenario.Source().Kubernetes, Images: s.iso.Images.Stale,
		API: s.Config(), Endpoint: s.kubelet.Endpoint,
		OnElemental: func(bootID string) { s.judge.ElementalRan(node, bootID) },
		OnReboot:    func() { s.judge.Rebooting(node) },
	}); err != nil {
		return err
	}
	s.onClose(s.machine.Close)
	s.runStandIn("the guest", s.machine.Run)
	return nil
}

// joinGuest comes after the other nodes have started, so that a manager on one of those is the leader.
func (s *Sandbox) joinGuest(ctx context.Context) error {
	if s.machine == nil {
		return nil
	}
	return s.machine.Join(ctx)
}

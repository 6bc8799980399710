// Package sandbox puts a rehearsal cluster together: a real control plane, the stand-ins, the chart and the judge.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/census"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/imageimport"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/incident"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/iso"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/judge"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/machine"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// Options say what to start and where.
type Options struct {
	// Dir receives the sandbox's files. What an earlier sandbox left there is replaced.
	Dir string
	// BinDir holds the project's programs.
	BinDir string
	// Scenario may be nil for the default one.
	Scenario *scenario.Scenario
	// Without names the parts to leave out: the manager, or stand-ins for neighbours.
	Without []string
	// Faults strike from the end of the start, as Seed decides.
	Faults []faults.Name
	Seed   uint64
	// Guest, if set, makes one node a virtual machine. Faults, incidents and the census know only the others.
	Guest *machine.Guest
}

// Sandbox is a running rehearsal cluster.
type Sandbox struct {
	opts    Options
	started time.Time
	startup time.Duration
	helm    string

	plane     *controlplane.ControlPlane
	client    kubernetes.Interface
	dynamic   dynamic.Interface
	front     *front.Front
	kubelet   *kubelet.Kubelet
	launchers *host.Launchers
	hosts     map[string]*host.Host
	machine   *machine.Machine
	iso       *iso.ISO
	isoURL    string
	importer  *imageimport.Importer
	judge     *judge.Judge
	incidents *incident.Player
	faults    *faults.Injector
	requests  requestLog
	endState  census.State
	// complaints are the operator's.
	complaints []judge.Violation

	// life ends when the sandbox stops, or with the error of a stand-in that has broken.
	life     context.Context
	end      context.CancelCauseFunc
	standIns sync.WaitGroup
	// closers undo the start, last first.
	closers []func() error
	stop    func() (Report, error)
}

// Start returns once the cluster's workloads, the manager among them, are ready. ctx bounds only the start.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	s := &Sandbox{opts: opts, started: time.Now(), hosts: map[string]*host.Host{}}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.stop = sync.OnceValues(s.finish)
	if err := s.prepare(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	if err := s.start(ctx); err != nil {
		// Whoever waits for a report gets one, even if there is nothing to tell.
		return nil, errors.Join(err, s.close(), s.writeReport(s.newReport()))
	}
	s.startup = time.Since(s.started)
	return s, nil
}

// Stop ends every process and writes report.json. It is safe to call more than once.
func (s *Sandbox) Stop() (Report, error) { return s.stop() }

// Broken is closed when a stand-in has failed, whose error Stop returns, and after Stop.
func (s *Sandbox) Broken() <-chan struct{} { return s.life.Done() }

func (s *Sandbox) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Sandbox) close() (err error) {
	if s.life.Err() != nil {
		err = context.Cause(s.life)
	}
	s.end(nil)
	s.standIns.Wait()
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// runStandIn runs a stand-in for as long as the sandbox lives.
func (s *Sandbox) runStandIn(name string, run func(context.Context) error) {
	s.standIns.Add(1)
	go func() {
		defer s.standIns.Done()
		if err := run(s.life); err != nil {
			s.end(fmt.Errorf("%s: %w", name, err))
		}
	}()
}

// Config is an administrator's configuration. It leads through the front proxy.
func (s *Sandbox) Config() *rest.Config { return s.front.Config(s.plane.Config().BearerToken) }

// Kubeconfig is the path of a file that holds Config.
func (s *Sandbox) Kubeconfig() string { return s.path(kubeconfigFile) }

// ISOURL is where the sandbox serves its ISO.
func (s *Sandbox) ISOURL() string { return s.isoURL }

// ISOPath is the sandbox's ISO as a file.
func (s *Sandbox) ISOPath() string { return s.iso.Path }

// Images lists the container images of the two releases.
func (s *Sandbox) Images() iso.Images { return s.iso.Images }

// Host is a node's machine, or nil for the guest or if there is no such node.
func (s *Sandbox) Host(node string) *host.Host { return s.hosts[node] }

// HoldImport keeps images importing until release is called.
func (s *Sandbox) HoldImport() (release func()) { return s.importer.Hold() }

// FailPods makes the pods of a toolkit subcommand exit at once with a code. An empty node means every node.
func (s *Sandbox) FailPods(node, subcommand string, exitCode int) (undo func()) {
	return s.kubelet.FailPods(node, subcommand, exitCode)
}

// KillPod sends SIGKILL to a pod's processes.
func (s *Sandbox) KillPod(namespace, name string) error { return s.kubelet.KillPod(namespace, name) }

// PodRuns lists every start of a container of the toolkit's image.
func (s *Sandbox) PodRuns() []kubelet.PodRun { return s.kubelet.PodRuns() }

// AdminWrites counts the requests to change something that were made with Config or Kubeconfig so far.
func (s *Sandbox) AdminWrites() int { return s.front.Writes("admin") }

// Refusals lists what RBAC has refused to ServiceAccounts so far.
func (s *Sandbox) Refusals() []string { return s.front.Refusals() }

// RestartAPIServer kills the API server and waits for its return. Like a load balancer, the front proxy
// sends it nothing until it is ready: before that it refuses what RBAC allows.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	defer s.front.Intercept(func(w http.ResponseWriter, _ *http.Request, _ string, _ http.Handler) {
		front.WriteError(w, apierrors.NewServiceUnavailable("the API server is restarting"))
	})()
	return s.plane.RestartAPIServer(ctx)
}

// machines shows the hosts and their pods to the front proxy and to Rancher's planner.
type machines struct {
	*kubelet.Kubelet
	s *Sandbox
}

func (m machines) Measure(node string) (diskUsedPercent int, now time.Time, err error) {
	if h := m.s.hosts[node]; h != nil {
		if state, _ := h.Watch(); state.Up {
			return h.DiskUsedPercent(), h.Now(), nil
		}
	}
	return 0, now, fmt.Errorf("error trying to reach service: the kubelet of %s does not answer", node)
}

func (m machines) InstallRKE2(ctx context.Context, node, version string) error {
	if m.s.isGuest(node) {
		return m.s.machine.InstallRKE2(ctx, version)
	}
	if h := m.s.hosts[node]; h != nil {
		return h.InstallRKE2(ctx, version)
	}
	return fmt.Errorf("node %s has no host", node)
}

func (m machines) AgentHeld(node string) bool {
	if m.s.isGuest(node) {
		return m.s.machine.AgentHeld()
	}
	h := m.s.hosts[node]
	return h != nil && h.AgentHeld()
}

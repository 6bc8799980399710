package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/imageimport"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/iso"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/judge"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	managerPart = "manager"
	// The exit code by which the toolkit says that retrying is of no use.
	permanentFailure = 3
)

// Parts names what Options.Without can leave out.
func Parts() []string { return append([]string{managerPart}, neighbours.Names()...) }

func (s *Sandbox) hasManager() bool { return !slices.Contains(s.opts.Without, managerPart) }

func isStrict() bool { return os.Getenv("UPSTREAM_CRDS") != "" }

// prepare finds what is wrong with the options before anything is started.
func (s *Sandbox) prepare() (err error) {
	opts := &s.opts
	if opts.Scenario == nil {
		opts.Scenario = &scenario.Scenario{}
	}
	if err := opts.Scenario.Complete(); err != nil {
		return err
	}
	for _, part := range opts.Without {
		if !slices.Contains(Parts(), part) {
			return fmt.Errorf("cannot leave out %q: the parts are %v", part, Parts())
		}
	}
	if opts.Scenario.Manager.Embedded && !s.hasManager() {
		return errors.New("an embedded manager cannot be left out")
	}
	if len(opts.Faults) > 0 && opts.Scenario.Manager.Embedded {
		return errors.New("faults need a standalone manager")
	}
	if slices.Contains(opts.Faults, faults.TwoManagers) {
		opts.Scenario.Manager.Replicas = max(2, opts.Scenario.Manager.Replicas)
	}
	if opts.Dir == "" {
		return errors.New("a sandbox needs a folder")
	}
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return err
	}
	if opts.BinDir, err = filepath.Abs(opts.BinDir); err != nil {
		return err
	}
	programs := []string{"upgrade-sandbox", "upgrade-toolkit"}
	if s.hasManager() {
		programs = append(programs, "upgrade-manager")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(filepath.Join(opts.BinDir, program)); err != nil {
			return fmt.Errorf("%s is missing; scripts/build builds it: %w", program, err)
		}
	}
	if s.helm, err = controlplane.FindProgram(opts.Scenario.Release.Helm()); err != nil {
		return err
	}
	return s.claimDir()
}

func (s *Sandbox) start(ctx context.Context) error {
	for _, stage := range []func(context.Context) error{s.startControlPlane, s.populate, s.prepareFaults, s.startMachines, s.joinGuest, s.awaitWorkloads, s.stageIncidents, s.armFaults} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	version, err := yaml.Marshal(s.Version())
	if err != nil {
		return err
	}
	if err := errors.Join(s.writeFile(versionFile, version), s.front.WriteKubeconfig(s.Kubeconfig(), "", s.Config().BearerToken)); err != nil {
		return err
	}
	return s.writeFile(readyFile, nil)
}

func (s *Sandbox) startControlPlane(ctx context.Context) (err error) {
	if s.plane, err = controlplane.Start(ctx, controlplane.Options{Dir: s.path(planeDir), ControllerManager: true, Scheduler: true}); err != nil {
		return err
	}
	s.onClose(s.plane.Stop)
	if s.client, err = kubernetes.NewForConfig(s.plane.Config()); err != nil {
		return err
	}
	config := s.plane.Config()
	config.WarningHandler = rest.NoWarnings{}
	s.dynamic, err = dynamic.NewForConfig(config)
	return err
}

// standInConfig leads straight to the API server.
func (s *Sandbox) standInConfig() *rest.Config {
	config := s.plane.Config()
	config.WarningHandler = rest.NoWarnings{}
	if isStrict() {
		config.Wrap(front.Strict)
	}
	return config
}

// populate builds the ISO and fills the cluster, all at once.
func (s *Sandbox) populate(ctx context.Context) error {
	if err := controlplane.InstallNeighbourCRDs(ctx, s.plane.Config()); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(s.buildISO)
	group.Go(func() error {
		helm, err := controlplane.FindProgram(s.opts.Scenario.Source().Helm())
		if err != nil {
			return err
		}
		return neighbours.Seed(ctx, s.standInConfig(), s.opts.Scenario, helm, s.plane.Kubeconfig())
	})
	group.Go(func() error {
		if err := s.installChart(ctx); err != nil {
			return err
		}
		// Its garbage collector must know every kind.
		return s.plane.StartControllerManager()
	})
	return group.Wait()
}

func (s *Sandbox) buildISO() error {
	chart, err := neighbours.RancherChart(s.opts.Scenario.Release.Rancher)
	if err != nil {
		return err
	}
	files, err := s.realFiles()
	if err != nil {
		return err
	}
	s.iso, err = iso.Build(iso.Options{
		Dir: s.path(workDir), Scenario: s.opts.Scenario, Helm: s.helm, Real: files,
		RancherChart: chart, UpgradeImageFiles: neighbours.UpgradeImageFiles(s.opts.Scenario),
	})
	return err
}

func (s *Sandbox) startMachines(ctx context.Context) (err error) {
	// The judge outlives the stand-ins' context, which also ends when one of them breaks.
	judging, endJudging := context.WithCancel(context.Background())
	s.onClose(func() error { endJudging(); return nil })
	if s.judge, err = judge.Start(judging, s.plane.Config()); err != nil {
		return err
	}
	var stopServing func() error
	if s.isoURL, stopServing, err = s.iso.Serve(); err != nil {
		return err
	}
	s.onClose(stopServing)
	if s.importer, err = imageimport.New(s.standInConfig(), s.path(workDir, "claims")); err != nil {
		return err
	}
	if s.opts.Scenario.ISO.HoldImport {
		s.importer.Hold()
	}
	if s.launchers, err = host.NewLaunchers(s.path(workDir, "launchers"), filepath.Join(s.opts.BinDir, "upgrade-sandbox")); err != nil {
		return err
	}
	s.onClose(s.launchers.Close)

	if s.kubelet, err = kubelet.New(s.plane.Config(), kubelet.Options{
		Dir: s.path(workDir, "pods"), LogDir: s.path(logsDir, "pods"), BinDir: s.opts.BinDir,
		Hosts: s.hosts, Launchers: s.launchers, ClaimDir: s.importer.ClaimDir, OnStart: s.faults.PodStarted, Reach: s.reach,
		Kubeconfig: func(path, namespace, token string) error { return s.front.WriteKubeconfig(path, namespace, token) },
	}); err != nil {
		return err
	}
	s.onClose(func() error { s.kubelet.Stop(); return nil })
	for _, node := range s.opts.Scenario.Nodes {
		if s.isGuest(node.Name) {
			continue
		}
		if err := s.addHost(ctx, node); err != nil {
			return err
		}
	}
	if err := s.openRequestLog(); err != nil {
		return err
	}
	machines := machines{s.kubelet, s}
	if s.front, err = front.Start(front.Options{
		APIServer: s.plane.Config(), Machines: machines, Strict: isStrict(), Faults: s.faults.Intercept, OnAnswered: s.requests.note,
		KubeVirt: neighbours.KubeVirtAPI(s.standInConfig()), Harvester: s.importer.API(), Witness: witness{s.judge}, RealKubelet: s.realKubelet,
	}); err != nil {
		return err
	}
	s.onClose(s.front.Stop)
	if err := s.startGuest(ctx); err != nil {
		return err
	}

	if s.opts.Scenario.Manager.Embedded {
		s.runStandIn("Harvester's charts", s.playHarvester)
	}
	s.runStandIn("image import", s.importer.Run)
	s.runStandIn("neighbours", func(ctx context.Context) error {
		without := slices.DeleteFunc(slices.Clone(s.opts.Without), func(part string) bool { return part == managerPart })
		return neighbours.Run(ctx, s.standInConfig(), s.opts.Scenario, machines, without)
	})
	return s.kubelet.Start(ctx)
}

// addHost makes the machine of a seeded Node.
func (s *Sandbox) addHost(ctx context.Context, node scenario.Node) error {
	seeded, err := s.client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	info, quirks := seeded.Status.NodeInfo, s.opts.Scenario.HostOf(node.Name)
	h, err := host.New(host.Options{
		Name: node.Name, Root: s.path(hostsDir, node.Name), Log: s.path(logsDir, "hosts", node.Name+".log"),
		State: host.State{BootID: info.BootID, OS: info.OSImage, Kubernetes: info.KubeletVersion},
		CPUs:  int(seeded.Status.Capacity.Cpu().Value()), Server: node.Role != scenario.Worker, Multipath: quirks.Multipath, BootTime: quirks.BootTime.Duration,
		StatePartition: quirks.StatePartition.Value(), Images: append([]string{host.Qualify(imageimport.Image)}, s.iso.Images.Source...), Elemental: s.iso.Elemental,
		RootFS: s.iso.RootFS, TargetOS: s.opts.Scenario.Release.OS,
		Toolkit: filepath.Join(s.opts.BinDir, "upgrade-toolkit"), Launchers: s.launchers,
		OnElemental: func(bootID string) { s.judge.ElementalRan(node.Name, bootID) },
		OnCommand:   func(pod string, words []string) { witness{s.judge}.commandBegins(node.Name, pod, words) },
		OnReboot:    func() { s.judge.Rebooting(node.Name) },
	})
	if err != nil {
		return err
	}
	s.hosts[node.Name] = h
	s.onClose(func() error { h.Close(); return nil })

	h.BootOldOS(quirks.BootOldOS)
	if quirks.DiskUsedPercent > 0 {
		h.SetDiskUsedPercent(quirks.DiskUsedPercent)
	}
	for _, command := range quirks.FailCommands {
		h.Fail(command)
	}
	for _, command := range quirks.HoldCommands {
		h.Hold(command)
	}
	for _, subcommand := range quirks.FailPods {
		s.FailPods(node.Name, subcommand, permanentFailure)
	}
	return nil
}

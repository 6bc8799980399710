package toolkit

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/joblog"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/clusterupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/node"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/restorevm"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// What the subcommands need in their environment.
var (
	hostEnv    = []string{contract.EnvNodeName, contract.EnvHostRoot, contract.EnvRepoURL, contract.EnvUpgradeID}
	versionEnv = []string{contract.EnvSourceVersion, contract.EnvTargetVersion}
	nodeJobEnv = slices.Concat(hostEnv, versionEnv)
	rebootEnv  = slices.Concat(nodeJobEnv, []string{contract.EnvPodName, contract.EnvPodNamespace})
	clusterEnv = slices.Concat(versionEnv, []string{contract.EnvRepoURL, contract.EnvToolkitImage})
)

// stepList returns a subcommand's steps, or says why the settings allow none.
type stepList func(step.Settings) ([]step.Step, error)

func jobCommands() []*cobra.Command {
	skipManifests := &cobra.Command{
		Use: "skip-manifests", Short: "Keep RKE2 from upgrading Multus while servers differ in version",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return step.Permanentf("say apply or remove") },
	}
	skipManifests.AddCommand(
		jobCommand("apply", "Write the skip file", hostEnv, onHost((*node.Work).SkipManifests)),
		jobCommand("remove", "Remove the skip file", hostEnv, onHost((*node.Work).UnskipManifests)),
	)
	return []*cobra.Command{
		jobCommand("preload", "Give a node the release's container images", hostEnv, onHost((*node.Work).Preload)),
		jobCommand(contract.ComponentInspectHost, "Find what on a host would doom its upgrade", nodeJobEnv, withProfile((*node.Work).Inspect)),
		jobCommand(contract.ComponentInspectCluster, "Find what would doom cluster-upgrade, and change nothing", clusterEnv, onCluster(clusterupgrade.Inspection)),
		jobCommand("cluster-upgrade", "Upgrade Rancher, Harvester's charts and the add-ons", clusterEnv, onCluster(clusterupgrade.Steps)),
		jobCommand("hold-agent", "Keep rancher-system-agent from restarting RKE2", hostEnv, onHost((*node.Work).HoldAgent)),
		skipManifests,
		jobCommand(string(contract.PreDrain), "Empty a node of VMs", nodeJobEnv, withProfile((*node.Work).PreDrain)),
		jobCommand(string(contract.PostDrain), "Write a drained node's new OS and arm its reboot", rebootEnv, withProfile((*node.Work).PostDrain)),
		jobCommand(string(contract.SingleNodeUpgrade), "Upgrade RKE2 and the OS of a cluster's only node", rebootEnv, withProfile((*node.Work).SingleNodeUpgrade)),
		jobCommand(string(contract.RestoreVM), "Start the VMs that were stopped for a node", []string{contract.EnvNodeName},
			func(step.Settings) ([]step.Step, error) { return restorevm.Steps(), nil }),
		jobCommand("cleanup", "Remove stale images and files from a node", hostEnv, onHost((*node.Work).Cleanup)),
	}
}

func jobCommand(name, summary string, requiredEnv []string, list stepList) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return runJob(command.Context(), requiredEnv, list) },
	}
}

func runJob(ctx context.Context, requiredEnv []string, list stepList) error {
	settings, err := step.SettingsFrom(os.Getenv, requiredEnv...)
	if err != nil {
		return err
	}
	// KUBECONFIG or the pod's ServiceAccount, but never the kubeconfig in someone's home.
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar))}, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return fmt.Errorf("find the API server: %w", err)
	}
	job, err := step.NewJob(config, settings, logrus.StandardLogger())
	if err != nil {
		return err
	}
	steps, refusal := list(settings)
	if refusal != nil {
		// As a step, the refusal reaches the Job's report and so the plan's status.
		steps = []step.Step{{Name: "start", Run: func(context.Context, *step.Job) error { return step.Permanent(refusal) }}}
	}
	tail := &joblog.Tail{}
	logrus.SetOutput(io.MultiWriter(logrus.StandardLogger().Out, tail))
	err = job.Run(ctx, steps...)
	keepLog(ctx, job, tail, err)
	return err
}

func onCluster(steps func(profile.Transition, clusterupgrade.Repo) []step.Step) stepList {
	return func(settings step.Settings) ([]step.Step, error) {
		transition, err := profile.For(settings.Source, settings.Target)
		if err != nil {
			return nil, err
		}
		repo, err := bundle.NewClient(settings.RepoURL)
		if err != nil {
			return nil, err
		}
		return steps(transition, repo), nil
	}
}

// onHost needs no profile, so that preload can import the toolkit of a release that this one does not know.
func onHost(steps func(*node.Work) []step.Step) stepList {
	return func(settings step.Settings) ([]step.Step, error) {
		h, err := host.New(settings.HostRoot, settings.HostLauncher)
		if err != nil {
			return nil, err
		}
		repo, err := bundle.NewClient(settings.RepoURL)
		if err != nil {
			return nil, err
		}
		work, err := node.NewWork(h, repo)
		if err != nil {
			return nil, err
		}
		return steps(work), nil
	}
}

func withProfile(steps func(*node.Work, profile.Transition) []step.Step) stepList {
	return func(settings step.Settings) ([]step.Step, error) {
		transition, err := profile.For(settings.Source, settings.Target)
		if err != nil {
			return nil, err
		}
		return onHost(func(work *node.Work) []step.Step { return steps(work, transition) })(settings)
	}
}

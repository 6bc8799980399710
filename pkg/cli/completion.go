package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// answerKubectlCompletion makes a link to the plugin the program that kubectl asks to complete
// the plugin's arguments.
func answerKubectlCompletion(root *cobra.Command) {
	if strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") == "kubectl_complete-upgradeplan" {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
}

type nameLister func(context.Context, *kube.Client) (sets.Set[string], error)

func namesOf[T any](kind kube.Kind[T], namespace string) nameLister {
	return func(ctx context.Context, client *kube.Client) (sets.Set[string], error) {
		return kind.In(client, namespace).Names(ctx)
	}
}

var (
	planNames  = namesOf(kube.UpgradePlans, "")
	nodeNames  = namesOf(kube.Nodes, "")
	imageNames = namesOf(foreign.Images, contract.HarvesterNamespace)
)

// versionNames offers whichever of the two kinds can be read.
func versionNames(ctx context.Context, client *kube.Client) (sets.Set[string], error) {
	harvesters, _ := namesOf(foreign.Versions, contract.HarvesterNamespace)(ctx, client)
	ours, _ := namesOf(kube.ClusterVersions, "")(ctx, client)
	return harvesters.Union(ours), nil
}

// completing offers names from the cluster. A cluster that does not answer offers none.
func (c connection) completing(list nameLister) cobra.CompletionFunc {
	const limit = 5 * time.Second
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		client, err := c.client()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), limit)
		defer cancel()
		names, _ := list(ctx, client)
		return slices.DeleteFunc(sets.List(names), func(name string) bool {
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// takesPlanName gives a command its one optional argument.
func (c connection) takesPlanName(command *cobra.Command) {
	command.Args = cobra.MaximumNArgs(1)
	command.ValidArgsFunction = func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.completing(planNames)(command, args, prefix)
	}
}

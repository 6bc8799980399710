// Package cli is the kubectl plugin, `kubectl upgradeplan`.
package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/version"
)

// Command returns the plugin's root command. It prints its own errors.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:          "kubectl-upgradeplan",
		Short:        "Work with the upgrades of a Harvester cluster",
		Version:      version.String(),
		SilenceUsage: true,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl upgradeplan"},
	}
	cluster := connection{flags: genericclioptions.NewConfigFlags(false), warnings: rest.NoWarnings{}}
	cluster.flags.AddFlags(root.PersistentFlags())
	root.AddCommand(checkCommand(cluster), startCommand(cluster), statusCommand(cluster), pauseCommand(cluster), resumeCommand(cluster),
		retryCommand(cluster), abortCommand(cluster), historyCommand(cluster), reportCommand(cluster), logsCommand(cluster))
	root.AddCommand(setCommand(cluster), previewCommand(cluster), versionsCommand(cluster))
	for _, command := range root.Commands() {
		command.PreRunE = guard
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	answerKubectlCompletion(root)
	return root
}

// ExitCode turns the result of the command's Execute into the process's exit code:
// 0 for yes, 1 for no, and 2 when the command could not find out.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(refusal)):
		return 1
	}
	return 2
}

// A refusal is a command's answer when that answer is no.
type refusal string

func (r refusal) Error() string { return string(r) }

// fieldManager owns the fields that the plugin writes. Flux reverts those of a manager whose name begins with "kubectl".
const fieldManager = "harvester-upgradeplan"

// connection is the cluster that kubectl's flags name.
type connection struct {
	flags *genericclioptions.ConfigFlags
	// warnings are mostly dropped: the checks' dry runs draw some that mean nothing to the user.
	warnings rest.WarningHandler
}

func (c connection) client() (*kube.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return kube.NewClient(config)
}

func (c connection) config() (*rest.Config, error) {
	config, err := c.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// The checks ask every kubelet twice.
	config.QPS, config.WarningHandler = -1, c.warnings
	config.UserAgent = fieldManager + "/" + version.Version
	return config, nil
}

// Package toolkit is the program that an upgrade's pods run.
package toolkit

import (
	"net"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
	"github.com/harvester/upgrade-manager/pkg/internal/version"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/reboot"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/repo"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Command is upgrade-toolkit. Ending its context stops the work at the next safe point.
func Command() *cobra.Command {
	var logLevel string
	root := &cobra.Command{
		Use:   contract.ToolkitProgram,
		Short: "Do the work of a Harvester upgrade",
		Long: "The upgrade manager runs these subcommands in pods, and gives them their settings in the\n" +
			"environment. Each is safe to run again. Exit code 3 means that doing so cannot help.",
		Version:           version.String(),
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) error {
			level, err := logrus.ParseLevel(logLevel)
			if err == nil {
				logrus.SetLevel(level)
			}
			return step.Permanent(err)
		},
	}
	root.PersistentFlags().StringVar(&logLevel, "log-level", "info", "least level that is logged: debug, info, warn or error")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return step.Permanent(err) })
	root.AddCommand(repoCommand(), rebootCommand())
	root.AddCommand(jobCommands()...)
	return root
}

// ExitCode is the process's exit code after Command gave err: 3 for a failure that another try
// cannot cure, 1 for any other, and 0 for none.
func ExitCode(err error) int { return step.ExitCode(err) }

func repoCommand() *cobra.Command {
	var options repo.Options
	var address string
	command := &cobra.Command{
		Use:   "repo",
		Short: "Check an ISO and serve its files over HTTP",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.ISO == "" || options.Size < 0 {
				return step.Permanentf("--iso must name a file, and --size must not be negative")
			}
			listener, err := net.Listen("tcp", netutil.BracketIPv6(address))
			if err != nil {
				return err
			}
			logrus.Infof("Listening on %s", listener.Addr())
			return repo.Serve(command.Context(), listener, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.ISO, "iso", "", "the ISO's file")
	flags.StringVar(&address, "listen", "127.0.0.1:8080", "address to listen on")
	flags.Int64Var(&options.Size, "size", 0, "the ISO's length in bytes, if its file may be padded")
	flags.StringVar(&options.Checksum, "checksum", "", "SHA-512 that the ISO must have")
	return command
}

func rebootCommand() *cobra.Command {
	var pod reboot.Pod
	command := &cobra.Command{
		Use:    "reboot",
		Short:  "Reboot the host once a pod has succeeded",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			h, err := host.FromEnv()
			if err != nil {
				return step.Permanent(err)
			}
			if pod.Name == "" {
				return step.Permanentf("--pod must name a pod")
			}
			return reboot.AfterPod(command.Context(), h, pod)
		},
	}
	command.Flags().StringVar(&pod.Name, "pod", "", "the pod to wait for")
	command.Flags().StringVar(&pod.Namespace, "namespace", contract.HarvesterNamespace, "the pod's namespace")
	return command
}

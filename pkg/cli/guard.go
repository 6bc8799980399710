package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// guard runs before every subcommand, so that none has to think of what comes in or goes out.
func guard(command *cobra.Command, args []string) error {
	root := command.Root()
	root.SetOut(scrubber{root.OutOrStdout()})
	root.SetErr(scrubber{root.ErrOrStderr()})
	return refuseEmpty(command, args)
}

// scrubber keeps text from the cluster from steering the terminal or showing a URL's secrets.
// Each write must be of whole lines.
type scrubber struct{ raw io.Writer }

func (s scrubber) Write(text []byte) (int, error) {
	if _, err := io.WriteString(s.raw, options.Scrub(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}

// unscrubbed is for the redrawn view, which does steer the terminal, and for the archive.
func unscrubbed(out io.Writer) io.Writer {
	if s, scrubs := out.(scrubber); scrubs {
		return s.raw
	}
	return out
}

// clearable are, for each command, the flags that drop an option when they are empty.
var clearable = map[string][]string{
	"retry": {"pause", "order", "window", "toolkit-tag", "waive-volumes"},
	"set":   {"window", "order", "waive-volumes"},
}

// refuseEmpty catches the unset variable and the failed $(command), which would mean "none" or "any".
// kubectl's own flags keep kubectl's meaning.
func refuseEmpty(command *cobra.Command, args []string) (err error) {
	const hint = "if it came from a variable or a command, that gave nothing"
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			value = strings.Join(list.GetSlice(), ",")
		}
		switch {
		case !flag.Changed || len(textutil.Words(value)) > 0:
		case slices.Contains(clearable[command.Name()], flag.Name):
			command.PrintErrf("--%s is empty, so the plan goes without.\n", flag.Name)
		default:
			err = fmt.Errorf("--%s is empty: %s. Give it a value, or leave it out", flag.Name, hint)
		}
	})
	if slices.ContainsFunc(args, func(arg string) bool { return strings.TrimSpace(arg) == "" }) {
		return fmt.Errorf("an argument is empty: %s", hint)
	}
	return err
}

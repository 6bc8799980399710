package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/incident"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

func scenariosCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scenarios [NAME]",
		Short: "List the built-in scenarios, or print the file of one",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				content, err := scenario.Read(args[0])
				if err == nil {
					_, err = cmd.OutOrStdout().Write(content)
				}
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range scenario.Names() {
				content, err := scenario.Read(name)
				if err != nil {
					return err
				}
				parsed, err := scenario.Parse(content, 0)
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
				summary, _, _ := strings.Cut(parsed.Description, "\n")
				fmt.Fprintf(table, "%s\t%s\n", name, summary)
			}
			return table.Flush()
		},
	}
}

// narrator plays the scenario's incidents and tells of them.
type narrator struct {
	player *incident.Player
	out    *progress
	// any is whether there are incidents, and remedy whether to play the operator too.
	any, remedy bool
	told        sets.Set[string]
	// unremedied is set once an incident waits for a remedy that nobody will apply.
	unremedied error
}

func (f *sandboxFlags) narrator(s *sandbox.Sandbox, out *progress) *narrator {
	return &narrator{player: s.Incidents(), out: out, any: len(s.Incidents().Unfinished()) > 0, remedy: f.remedy, told: sets.New[string]()}
}

func (n *narrator) step(ctx context.Context) {
	if !n.any {
		return
	}
	if err := n.player.Step(ctx); err != nil && ctx.Err() == nil {
		n.tellOnce("Trying again: " + err.Error())
	}
	for _, i := range n.player.Shown() {
		n.tellOnce(fmt.Sprintf("INCIDENT %s: %s", i.Name, cmp.Or(i.Symptom, "as expected")))
		if i.Remedy != nil && !n.remedy {
			n.unremedied = fmt.Errorf("incident %s needs its remedy, which --remedy applies", i.Name)
			continue
		}
		if i.Remedy != nil {
			n.out.printf("REMEDY %s", i.Name)
		}
		i.Resolve()
	}
}

func (n *narrator) tellOnce(line string) {
	if !n.told.Has(line) {
		n.told.Insert(line)
		n.out.printf("%s", line)
	}
}

// awaitAdmission returns once the incidents that get plans refused are over, or one is there to stay.
func (n *narrator) awaitAdmission(ctx context.Context) {
	// If ctx ends, the creation of the plan says so.
	_ = wait.PollUntilContextCancel(ctx, time.Second/4, true, func(ctx context.Context) (bool, error) {
		n.step(ctx)
		return !n.player.Refusing() || n.unremedied != nil, nil
	})
}

// ended takes a step, and reports whether a run has nothing more to show than the plan has.
func (n *narrator) ended(ctx context.Context, latest *plan) bool {
	n.step(ctx)
	return n.unremedied != nil || latest.finished() && (!n.any || n.player.Ended())
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks/preview"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/window"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

func previewCommand(cluster connection) *cobra.Command {
	var (
		flags  newPlanFlags
		output documentFormat
	)
	command := &cobra.Command{
		Use:   "preview (" + releaseUsage + ")",
		Short: "Say what an upgrade would do, and how long it would take",
		Long: `Say what start would do with the same flags: the versions before and after, the
nodes in order, the VMs that migrate or stop, the point of no return, the time,
and the checks' findings.

It changes nothing, and needs neither the upgrade manager nor its CRDs.
It exits 0 when the way is clear, 1 with blockers, and 2 when it could not check.`,
		Example: `  kubectl upgradeplan preview --version v1.8.0 --restore-vm
  kubectl upgradeplan preview --iso harvester.iso -o markdown > change-request.md`,
		RunE: cluster.run(func(ctx context.Context, s session, _ []string) error {
			plan, from, err := flags.read(ctx, s, true)
			if err != nil {
				return err
			}
			if err := from.verifyFile(ctx, s); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, checkLimit)
			defer cancel()
			p, err := preview.Read(ctx, s.client, plan, from.iso)
			if err != nil {
				return fmt.Errorf("cannot preview the upgrade: %w", err)
			}
			if err := output.print(s.OutOrStdout(), p, changeRequest(output.newDocument(), p)); err != nil {
				return err
			}
			// The preview has said it all.
			s.SilenceErrors = true
			return verdict(p.Checks)
		}),
	}
	flags.add(command, cluster)
	// A command line of start becomes one of preview by its verb alone.
	command.Flags().String("name", "", "")
	command.Flags().BoolP("watch", "w", false, "")
	command.Flags().Bool("dry-run", false, "")
	for _, ignored := range []string{"name", "watch", "dry-run"} {
		cobra.CheckErr(command.Flags().MarkHidden(ignored))
	}
	output.addFlag(command)
	return command
}

func changeRequest(d *document, p *preview.Preview) string {
	const unknown = "unknown"
	d.title("Upgrade from " + cmp.Or(p.From, unknown) + " to " + cmp.Or(p.To, "a release that is not verified"))
	d.entries(previewOptions(p)...)

	d.heading("Versions")
	rows := [][]string{{"Component", "Before", "After"}}
	for _, component := range p.Components {
		rows = append(rows, []string{component.Name, cmp.Or(component.Before, unknown), cmp.Or(component.After, unknown)})
	}
	d.table(rows)

	previewNodes(d, p)

	d.heading("Point of no return")
	if plan := p.PointOfNoReturn.PassedBy; plan != "" {
		d.paragraph("Plan " + plan + " has passed it. This plan takes up that upgrade, and skips what is done.")
	} else {
		d.paragraph("The start of phase " + string(p.PointOfNoReturn.Phase) + ". Until then no VM is touched, and abort undoes everything. " +
			"From then on there is no rollback: the way out of a failure is retry.")
	}

	d.heading("Duration")
	d.entries(
		[2]string{"Preparation", between(p.Duration.Prepare) + ", up to the point of no return"},
		[2]string{"Upgrade", between(p.Duration.Disrupt) + ", from there on"},
		[2]string{"Total", between(p.Duration.Total) + ", without pauses and closed windows"},
		[2]string{"Basis", p.Duration.Basis},
	)

	d.heading("Checks")
	d.verbatim(describe(p.Checks))
	return d.String()
}

func between(r preview.Range) string { return rough(r.Least) + " to " + rough(r.Most) }

func previewOptions(p *preview.Preview) [][2]string {
	entries := [][2]string{{"As of", moment(p.At)}}
	add := func(applies bool, label, text string) {
		if applies {
			entries = append(entries, [2]string{label, text})
		}
	}
	if iso := p.Checks.ISO; iso != nil {
		add(iso.Verified, "ISO", iso.From+", which holds "+iso.Release)
		add(!iso.Verified, "ISO", iso.From+", not verified")
	}
	option := ptr.Deref(p.Spec.NodeUpgradeOption, v1beta1.NodeUpgradeOption{})
	add(p.Spec.PrepareOnly, "Approval", "the plan prepares, and waits for resume before the point of no return")
	if spec := option.Window; spec != nil {
		text := fmt.Sprintf("%s %s-%s %s", cmp.Or(strings.Join(spec.Days, ", "), "daily"), spec.Start, spec.End, cmp.Or(spec.TimeZone, "UTC"))
		if hours, err := window.Parse(*spec); err == nil && hours.Open(p.At) {
			text += ", open now"
		} else if err == nil {
			text += ", next open at " + moment(hours.NextOpen(p.At).UTC())
		}
		add(true, "Window", text)
	}
	add(p.WorkersAtOnce > 1, "Workers", fmt.Sprintf("up to %d at once, if their VMs and volumes allow it", p.WorkersAtOnce))
	if option.Soak != nil {
		add(true, "Soak", rough(int64(option.Soak.Seconds()))+" between nodes")
	}
	add(p.Spec.Force, "Force", "the plan goes ahead even if this release may not be upgraded to that one")
	add(p.Spec.Upgrade != "", "Toolkit", p.Spec.Upgrade)
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		add(true, "Annotation", key+"="+p.Annotations[key])
	}
	return entries
}

// limitNotes say why a turn has fewer workers than the plan allows.
var limitNotes = map[turns.Limit]string{
	turns.SharedVolumes: "the rest share volumes", turns.Room: "no room for more VMs", turns.Pause: "a pause holds the rest",
}

func previewNodes(d *document, p *preview.Preview) {
	// A terminal gets the first few of the VMs that migrate, and a file all.
	const shown = 8
	var stops, holds, migrates [][2]string
	rows, cut := [][]string{{"Turn", "Node", "Role", "Migrates", "Stops", "Note"}}, false
	for i, node := range p.Nodes {
		var notes []string
		if node.Done {
			notes = append(notes, "done already")
		}
		if node.Paused {
			notes = append(notes, "waits for resume")
		}
		if len(node.Holds) > 0 {
			notes = append(notes, "held by "+count(len(node.Holds), "VM"))
		}
		if limit := limitNotes[node.LimitedBy]; limit != "" && (i == 0 || node.Turn != p.Nodes[i-1].Turn) {
			notes = append(notes, limit)
		}
		rows = append(rows, []string{
			strconv.Itoa(node.Turn), node.Name, string(node.Role), strconv.Itoa(len(node.Migrates)), strconv.Itoa(len(node.Stops)), strings.Join(notes, ", "),
		})
		for _, vm := range node.Stops {
			fate := "off for the turn of " + node.Name
			if vm.StaysOff {
				fate = "stays off after the turn of " + node.Name
			}
			stops = append(stops, [2]string{vm.Name, fate + ": " + vm.Why})
		}
		for _, vm := range node.Holds {
			holds = append(holds, [2]string{vm.Name, "on " + node.Name + ": " + vm.Why})
		}
		switch {
		case len(node.Migrates) == 0:
		case d.markdown:
			migrates = append(migrates, [2]string{node.Name, strings.Join(node.Migrates, ", ")})
		default:
			migrates, cut = append(migrates, [2]string{node.Name, textutil.List(node.Migrates, shown)}), cut || len(node.Migrates) > shown
		}
	}
	d.heading("Nodes, in order")
	d.table(rows)

	d.heading("VMs that are stopped")
	if d.entries(stops...); stops == nil {
		d.paragraph("None.")
	}
	if holds != nil {
		d.heading("VMs that can neither migrate nor be stopped")
		d.entries(holds...)
	}
	d.heading("VMs that migrate")
	if migrates == nil {
		d.paragraph("None.")
		return
	}
	d.entries(migrates...)
	note := "They keep running. Each goes to an upgraded node if one has room, and otherwise migrates again."
	if cut {
		note += " With -o markdown, all are named."
	}
	d.paragraph(note)
}

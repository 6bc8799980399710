package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/containerd"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/hostconfig"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/reboot"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// copiesDir, in the work folder, has the files that the rehearsal lets programs edit.
const copiesDir = "rehearsal"

// Inspect finds what on the host would doom a later step, while the upgrade can still be undone.
func (w *Work) Inspect(transition profile.Transition) []step.Step {
	rehearsal := new(Work)
	begin := w.step("begin-rehearsal", func(context.Context, *step.Job) error {
		copies := path.Join(w.dir, copiesDir)
		*rehearsal = *w
		rehearsal.host = w.host.Rehearsal(copies)
		return w.host.Remove(copies)
	})
	steps := slices.Concat([]step.Step{
		w.checkOSSource(),
		w.checkStatePartition(),
		w.osStep("try-elemental", osupgrade.AwaitsReboot, w.tryElemental),
		w.step("check-certificates", w.checkCertificates),
		w.change("check-agent", hostconfig.CheckAgent),
		// Cleanup itself only warns.
		optional("try-ctr", imageNotRemoved, func(ctx context.Context, _ *step.Job) error {
			_, err := containerd.Runtime{Host: w.host}.Removals(ctx, nil)
			return err
		}),
	}, rehearsal.hostChanges(transition))
	for i := range steps {
		steps[i] = w.withFindings(steps[i])
	}
	return append([]step.Step{w.readRelease(), begin}, step.Inspection(step.Finding{}, steps...)...)
}

// hostChanges are the steps of all later subcommands that change the host.
func (w *Work) hostChanges(transition profile.Transition) []step.Step {
	return slices.Concat(
		w.HoldAgent(), w.SkipManifests(), []step.Step{w.releaseAgent()}, w.configureRKE2(transition),
		[]step.Step{w.configureKubelet(), w.removeRKE2Archives(), w.prepareStatePartition()},
		w.configureBoot(transition), []step.Step{w.writeOS()}, w.suitNewOS(transition),
		[]step.Step{w.osStep("arm-reboot", osupgrade.Running, func(ctx context.Context, _ *step.Job, _ osupgrade.Target) error {
			return reboot.Rehearse(ctx, w.host, w.toolkit)
		})},
	)
}

func (w *Work) tryElemental(ctx context.Context, _ *step.Job, target osupgrade.Target) error {
	// If it is missing, check-os-source has said why.
	if present, err := w.host.Stat(w.elemental()); present == nil {
		return err
	}
	return target.TryElemental(ctx, w.elemental())
}

// withFindings turns each part of a step's failure into a finding about the node.
func (w *Work) withFindings(s step.Step) step.Step {
	return step.Step{Name: s.Name, Run: func(ctx context.Context, job *step.Job) error {
		err := s.Run(ctx, job)
		if !step.IsPermanent(err) || errors.Is(err, record.ErrNotHeld) {
			return err
		}
		var findings []error
		for _, part := range parts(err) {
			finding := w.describe(part)
			finding.Object = kube.Nodes.Ref("", job.NodeName)
			findings = append(findings, finding)
		}
		return errors.Join(findings...)
	}}
}

func parts(err error) (all []error) {
	var joined interface{ Unwrap() []error }
	if errors.Is(err, bundle.ErrUnusable) || !errors.As(err, &joined) {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		all = append(all, parts(part)...)
	}
	return all
}

// describe leaves the step out, so that a fault which several steps meet is one finding.
func (w *Work) describe(err error) (finding step.Finding) {
	var command *host.CommandError
	var file *fs.PathError
	switch {
	case errors.As(err, &finding):
		return finding
	case errors.Is(err, bundle.ErrUnusable):
		return step.Finding{Message: err.Error(), Remedy: "use the release's published ISO"}
	case errors.Is(err, host.ErrNoProgram) && errors.As(err, &command):
		return step.Finding{
			Message: fmt.Sprintf("the upgrade needs program %s, and %v", command.Args[0], command.Err),
			Remedy:  "the program is part of Harvester's OS: take back whatever in /oem hides or removes it, and reboot the node in maintenance mode",
		}
	case errors.As(err, &command):
		return step.Finding{Message: err.Error(), Remedy: fmt.Sprintf("repair %s on the node, until that command works for root", path.Base(command.Args[0]))}
	case errors.As(err, &file):
		name := w.host.Name(file.Path)
		return step.Finding{
			Message: fmt.Sprintf("cannot %s %s: %v", file.Op, name, file.Err),
			Remedy:  fmt.Sprintf("on the node, make %s what it is on a newly installed one, on a file system that is writable and has room", name),
		}
	}
	return step.Finding{Message: err.Error(), Remedy: "remove that cause on the node"}
}

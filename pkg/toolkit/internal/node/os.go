package node

import (
	"context"
	"errors"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/hostconfig"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/reboot"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// osSteps write the OS and, once the node is empty, arm the reboot. A host that runs it already is left alone.
func (w *Work) osSteps(transition profile.Transition, empty step.Step) []step.Step {
	discard := w.step("remove-os-download", func(context.Context, *step.Job) error { return w.discardOS() })
	return slices.Concat(
		[]step.Step{w.downloadOS("download-os"), w.prepareStatePartition(), w.checkStatePartition()},
		w.configureBoot(transition),
		[]step.Step{step.Disruptive(w.writeOS())},
		// After an abort, any reboot boots the new OS.
		step.Finishing(append([]step.Step{discard}, w.suitNewOS(transition)...)...),
		[]step.Step{w.ifRebooting(empty), step.Disruptive(w.step("arm-reboot", w.armReboot))},
	)
}

// configureBoot comes before the write, after which a power cut would boot the new OS. It suits the old one too.
func (w *Work) configureBoot(transition profile.Transition) []step.Step {
	beforeReboot := func(name string, change hostChange) step.Step {
		return w.osStep(name, osupgrade.Running, func(ctx context.Context, _ *step.Job, _ osupgrade.Target) error { return change(ctx, w.host) })
	}
	return slices.Concat(
		[]step.Step{
			beforeReboot("create-grub-files", hostconfig.CreateGrubFiles),
			beforeReboot("turn-multipath-off", hostconfig.TurnMultipathOff),
			beforeReboot("shield-longhorn-devices", hostconfig.ShieldLonghornDevices),
		},
		step.If(transition.Runs(profile.PinNICNames), beforeReboot(string(profile.PinNICNames), hostconfig.PinNICNames)),
	)
}

// suitNewOS would break the old OS, so it follows the write, even if the host has rebooted since.
func (w *Work) suitNewOS(transition profile.Transition) []step.Step {
	return step.If(transition.Runs(profile.MoveSFTPServer), w.change(string(profile.MoveSFTPServer), hostconfig.MoveSFTPServer))
}

// progress is read afresh by every step, so that each is right whatever an earlier pod did.
func (w *Work) progress(ctx context.Context, job *step.Job) (osupgrade.Target, osupgrade.Progress, error) {
	target := osupgrade.Target{Host: w.host, OS: w.iso.OS}
	if job.KeepOS {
		return target, osupgrade.Running, nil
	}
	// Only the plan that holds the record may touch the OS.
	rec, err := job.Record(ctx)
	if err != nil {
		return target, osupgrade.NotWritten, err
	}
	target.Plan = string(rec.Plan.UID)
	progress, err := target.Progress()
	return target, progress, err
}

// osStep does nothing on a host that has got as far as until.
func (w *Work) osStep(name string, until osupgrade.Progress, run func(context.Context, *step.Job, osupgrade.Target) error) step.Step {
	return w.step(name, func(ctx context.Context, job *step.Job) error {
		lock, err := osupgrade.Lock(w.host)
		if err != nil {
			return err
		}
		defer lock.Close()
		target, progress, err := w.progress(ctx, job)
		if err != nil || progress >= until {
			return err
		}
		return run(ctx, job, target)
	})
}

func (w *Work) downloadOS(name string) step.Step {
	return w.osStep(name, osupgrade.AwaitsReboot, func(ctx context.Context, _ *step.Job, _ osupgrade.Target) error { return w.fetchOS(ctx) })
}

// checkOSSource holds the evacuation back while the node lacks its OS and the repo is down. It
// fetches elemental, so that an ISO without one fails before any VM is touched.
func (w *Work) checkOSSource() step.Step {
	return w.osStep("check-os-source", osupgrade.AwaitsReboot, func(ctx context.Context, _ *step.Job, _ osupgrade.Target) error {
		has, err := w.hasRootFS(ctx)
		if err == nil && !has {
			_, err = w.repo.Version(ctx, bundle.RootFSFile)
		}
		if err != nil {
			return err
		}
		return w.fetchElemental(ctx)
	})
}

// downloadOSEarly shortens the time for which the node is drained, if preload has not staged the OS.
func (w *Work) downloadOSEarly() step.Step {
	return w.osStep("download-os-early", osupgrade.AwaitsReboot, func(ctx context.Context, job *step.Job, _ osupgrade.Target) error {
		return w.leaveForLater(ctx, job, w.fetchOSIfRoom(ctx, job))
	})
}

func (w *Work) prepareStatePartition() step.Step {
	return w.osStep("prepare-state-partition", osupgrade.AwaitsReboot, func(ctx context.Context, _ *step.Job, _ osupgrade.Target) error {
		return osupgrade.PrepareStatePartition(ctx, w.host)
	})
}

func (w *Work) checkStatePartition() step.Step {
	return w.osStep("check-state-partition", osupgrade.AwaitsReboot, func(ctx context.Context, _ *step.Job, _ osupgrade.Target) error {
		var fetched bool
		err := osupgrade.CheckRoom(ctx, w.host, func(ctx context.Context) (string, error) {
			has, err := w.hasRootFS(ctx)
			fetched = !has
			if fetched && err == nil {
				err = w.fetchRootFS(ctx)
			}
			return w.rootFS(), err
		})
		// An OS that was fetched only to be measured must not cost the node its preloaded images.
		if fetched {
			if room, _ := w.hasRoom(0); !room {
				err = errors.Join(err, w.host.Remove(w.rootFS()))
			}
		}
		return err
	})
}

func (w *Work) writeOS() step.Step {
	return w.osStep(contract.WriteOSStep, osupgrade.AwaitsReboot, func(ctx context.Context, _ *step.Job, target osupgrade.Target) error {
		err := target.Write(ctx, w.rootFS(), w.elemental())
		if step.IsPermanent(err) {
			return errors.Join(err, w.discardOS())
		}
		return err
	})
}

// ifRebooting skips a step on a host that runs the new OS.
func (w *Work) ifRebooting(s step.Step) step.Step {
	return step.Step{Name: s.Name, Run: func(ctx context.Context, job *step.Job) error {
		if _, progress, err := w.progress(ctx, job); err != nil || progress == osupgrade.Running {
			return err
		}
		return s.Run(ctx, job)
	}}
}

func (w *Work) armReboot(ctx context.Context, job *step.Job) error {
	_, progress, err := w.progress(ctx, job)
	if err != nil {
		return err
	}
	if progress == osupgrade.Running {
		job.SetReboot(contract.RebootNotNeeded, "")
		return nil
	}
	boot, err := w.host.BootID()
	if err != nil {
		return err
	}
	if err := reboot.Arm(ctx, w.host, w.toolkit, reboot.Pod{Namespace: job.PodNamespace, Name: job.PodName}); err != nil {
		return err
	}
	job.SetReboot(contract.RebootArmed, boot)
	return nil
}

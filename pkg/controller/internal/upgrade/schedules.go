package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// suspendSchedulesUnlessHeld lets the backups of a plan that will wait go on until the wait is over.
func suspendSchedulesUnlessHeld(ctx context.Context, p *Pass) error {
	if holds, _ := upgradeplan.CommitHolds(p.Plan, p.Timers.Now()); holds != nil {
		return nil
	}
	return suspendSchedules(ctx, p)
}

// suspendSchedules suspends the backup schedules if the operator asked for that. A backup keeps its
// VM from migrating and from stopping. The same schedules are resumed with all else that is undone.
func suspendSchedules(ctx context.Context, p *Pass) error {
	if !options.SuspendSchedules.On(p.Plan) || p.Record.Steps[record.StepSchedulesSuspended] {
		return nil
	}
	schedules, err := foreign.BackupSchedules.In(p.Cluster.Client, "").List(ctx, metav1.ListOptions{})
	if err = foreign.BackupSchedules.IgnoreNotInstalled(ctx, p.Cluster.Client, err); err != nil {
		return err
	}
	err = p.writeRecord(ctx, func(r *record.Record) {
		for _, schedule := range schedules {
			saved := record.SavedField{Field: record.FieldOf(foreign.BackupSchedules, schedule.Namespace, schedule.Name, "spec", "suspend"), Parents: 1}
			if suspend := schedule.Spec.Suspend; suspend != nil && *suspend {
				continue
			} else if suspend != nil {
				saved.Value = "false"
			}
			r.Keep(decide.SavedSchedulePrefix+schedule.Namespace+"/"+schedule.Name, saved)
		}
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(p.Record.Saved)) {
		if !strings.HasPrefix(name, decide.SavedSchedulePrefix) {
			continue
		}
		saved := p.Record.Saved[name]
		_, err := foreign.BackupSchedules.In(p.Cluster.Client, saved.Namespace).MergePatch(ctx, saved.Name, suspension)
		switch {
		case err == nil:
			p.tell("BackupScheduleSuspended", fmt.Sprintf("Suspended %s until the upgrade ends", saved.Ref()))
		case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
			// Harvester refuses every change to a schedule that breaks a rule newer than it.
			p.Warn("BackupScheduleActive", fmt.Sprintf("%s cannot be suspended, so a node may wait for one of its backups: %v", saved.Ref(), err))
		case !kube.IsGone(err):
			return fmt.Errorf("suspend %s: %w", saved.Ref(), err)
		}
	}
	return p.finishStep(ctx, record.StepSchedulesSuspended)
}

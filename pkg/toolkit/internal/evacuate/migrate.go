package evacuate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// KubeVirt tries no migration of ours again. The delay between two tries doubles from firstRetryDelay.
const firstRetryDelay, longestRetryDelay = 2 * time.Second, 2 * time.Minute

// try is what this process has done to move one VMI. A new process begins with a try at once.
type try struct {
	count int
	// over is when the last try was first seen to have ended with the VM still here: it failed, or was refused or aborted.
	over time.Time
	// refusal is KubeVirt's answer if it refused the last try.
	refusal error
	// shortage is the quota for whose sake no try is made.
	shortage *shortage
	// unschedulable is the scheduler's last message, which is lost with the target pod.
	unschedulable string
}

func (t *try) mayRetry() bool {
	if t.count == 0 {
		return true
	}
	t.over = cmp.Or(t.over, time.Now())
	return time.Since(t.over) >= min(firstRetryDelay<<min(t.count-1, 10), longestRetryDelay)
}

func (e *evacuation) tryOf(vm vms.Verdict) *try {
	if e.tries[vm.VMI.UID] == nil {
		e.tries[vm.VMI.UID] = &try{}
	}
	return e.tries[vm.VMI.UID]
}

// waitUntilEmpty has no limit, and never stops a VM to get on. Each pass looks for consent, which may have come since.
func (e *evacuation) waitUntilEmpty(ctx context.Context, job *step.Job) error {
	return job.Wait(ctx, step.Wait{
		On: []kube.Source{
			kube.WatchAll(foreign.VMIs, "", vms.OnNode(job.NodeName)),
			kube.WatchAll(foreign.Migrations, "", vms.Evacuating(job.NodeName)),
			kube.WatchOne(kube.Nodes, "", job.NodeName),
			kube.WatchOne(kube.UpgradePlans, "", job.PlanName),
		},
		Every: 5 * time.Second,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			v, err := e.look(ctx, job)
			if err != nil || v.blockers != nil {
				return v.blockers, err
			}
			if due := e.due(v); len(due) > 0 {
				if err := e.stop(ctx, job, v.plan, due); err != nil {
					return nil, err
				}
				// The plan may have been paused or aborted meanwhile.
				if v, err = e.look(ctx, job); err != nil || v.blockers != nil {
					return v.blockers, err
				}
			}
			if err := e.migrate(ctx, job, v); err != nil {
				return nil, err
			}
			if e.migrates {
				ended, err := endedMigrations(ctx, job, v)
				if err != nil {
					return nil, err
				}
				job.ReportMigrations(ended)
			}
			blockers, err := e.explain(ctx, job, v)
			e.waited = e.waited || len(blockers) > 0
			return blockers, err
		},
	})
}

// migrate fills the free places. An unfinished migration counts as ours, whoever made it.
func (e *evacuation) migrate(ctx context.Context, job *step.Job, v view) error {
	if !e.migrates {
		return nil
	}
	if err := e.withdrawMisaimed(ctx, job, v); err != nil {
		return err
	}
	// Behind a migration that a quota refuses, others of its namespace would only pile up.
	overQuota := sets.New[string]()
	var next []vms.Verdict
	for _, vm := range v.here {
		switch t := e.tryOf(vm); {
		case vm.Migrating():
			t.over, t.refusal, t.shortage = time.Time{}, nil, nil
			if vm.Migration.OverQuota() {
				overQuota.Insert(vm.VMI.Namespace)
			}
		case vm.WorthTrying() && !e.stopping(vm) && t.mayRetry():
			next = append(next, vm)
		}
	}
	next = slices.DeleteFunc(next, func(vm vms.Verdict) bool { return overQuota.Has(vm.VMI.Namespace) })
	// The VMs that are likely to fail must not keep the others waiting.
	slices.SortStableFunc(next, func(a, b vms.Verdict) int {
		return cmp.Or(cmp.Compare(e.tryOf(a).count, e.tryOf(b).count), cmp.Compare(len(a.Causes), len(b.Causes)))
	})
	places := v.cluster.Places(v.here)
	for _, vm := range next {
		if places == 0 {
			break
		}
		t := e.tryOf(vm)
		short, err := findShortage(ctx, job, v, vm)
		if err != nil {
			return err
		}
		// A migration that waits for Rancher's quota would keep the operator from raising it.
		if short != nil && short.ranchers {
			t.shortage = short
			continue
		}
		places--
		e.begun = true
		err = e.send(ctx, job, v, vm)
		var answer *apierrors.StatusError
		if err != nil && !errors.As(err, &answer) {
			return err
		}
		*t = try{count: t.count + 1, refusal: err}
	}
	return nil
}

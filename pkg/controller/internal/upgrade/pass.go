package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// ErrStale means that a pass rested on an outdated view and must start over. It is no fault.
var ErrStale = errors.New("the cached view is out of date")

// Env is what every pass works with.
type Env struct {
	contract.Settings
	// Installer is nil unless the manager runs inside Harvester.
	Installer Installer
	Cluster   *caches.Cluster
	Clock     clock.PassiveClock
	// Lifetime ends when the manager stops leading.
	Lifetime context.Context
	// Wake asks for another pass over a plan.
	Wake func(plan string)
	// RecordWritten wakes whoever acts on the record, sooner than its watch would.
	RecordWritten func()
	// WatchingWorkloads is set while a node waits on volumes or VMs, whose changes are too many to follow otherwise.
	WatchingWorkloads atomic.Bool
}

// Scratch is what a plan's passes keep in memory. Losing it costs only repeated work.
type Scratch struct {
	checks *checksRun
	timers *timers.Timers
	// otherPods are those that run no VM.
	otherPods []*foreign.PodLoad
	sequence  sequence
	// marked has the time at which each worker was put into Rancher's drain.
	marked map[string]time.Time
	// refusals has the last error of each saved change that could not be put back, by its name.
	refusals map[string]error
}

// Pass is the data of one reconcile of a plan. Its methods are what every phase needs: the guards
// that come before a change, the record, the status and events.
type Pass struct {
	*Env
	Scratch *Scratch
	Timers  *timers.Timers
	// Stored is the plan as the API server has it, and Plan a copy whose status the pass changes.
	Stored, Plan *v1beta1.UpgradePlan
	// Record is nil when no upgrade is under way. It may be another plan's.
	Record *record.Record
	// Events are raised after the pass. The same event may come from many passes.
	Events []kube.Event
	// StruckOff are the stopped VMs that the pass has taken off the record. One that was released has no fate.
	StruckOff []vms.Stopped

	// confirmed is set once Record is known to be the API server's latest.
	confirmed bool
	// nodes are Harvester's, by name.
	nodes []*corev1.Node
}

// Begin starts a pass. The caller ends it with Timers.EndPass.
func (e *Env) Begin(plan *v1beta1.UpgradePlan, scratch *Scratch) *Pass {
	if scratch.timers == nil {
		scratch.timers, scratch.refusals, scratch.marked = timers.New(e.Clock), map[string]error{}, map[string]time.Time{}
	}
	scratch.timers.BeginPass()
	return &Pass{Env: e, Scratch: scratch, Timers: scratch.timers, Stored: plan, Plan: plan.DeepCopy(), nodes: e.Cluster.ManagedNodes()}
}

// explain returns an Explainer for the pass as it is now.
func (p *Pass) explain() explain.Explainer {
	return explain.Explainer{Cluster: p.Cluster, Timers: p.Timers, Plan: p.Plan, Record: p.Record, UsualWait: p.atMost(progress.UsualWait)}
}

// loadRecord reads the record. Only the API server is believed when the plan seems not to hold it.
func (p *Pass) loadRecord(ctx context.Context) (err error) {
	if p.Record, err = p.Cluster.Record(); err != nil || p.Record.HeldBy(p.Plan) {
		return err
	}
	p.Record, err = p.Cluster.Records.Load(ctx)
	p.confirmed = true
	return err
}

// NodeCount is the size of the cluster.
func (p *Pass) NodeCount() int { return len(p.nodes) }

// writeRecord changes the record. It fails if the pass began with an outdated one.
func (p *Pass) writeRecord(ctx context.Context, change func(*record.Record)) error {
	written, err := p.Cluster.Records.Write(ctx, p.Record, change)
	if err != nil {
		return fmt.Errorf("write the upgrade record: %w", err)
	}
	if written != p.Record {
		p.Record, p.confirmed = written, true
		p.Cluster.RecordMaps.Remember(written.ConfigMap())
		p.RecordWritten()
	}
	return nil
}

func (p *Pass) finishStep(ctx context.Context, step string) error {
	if p.Record.Steps[step] {
		return nil
	}
	return p.writeRecord(ctx, func(r *record.Record) { r.Finish(step) })
}

// confirm must come before every change to the cluster. It stops a manager whose cache lags, or
// that has lost its lease without noticing, from acting on a record that has moved on.
func (p *Pass) confirm(ctx context.Context) error {
	if p.confirmed {
		return nil
	}
	live, err := p.Cluster.Records.Load(ctx)
	if err != nil {
		return err
	}
	if live == nil {
		return ErrStale
	}
	if live.ConfigMap().ResourceVersion != p.Record.ConfigMap().ResourceVersion {
		p.Cluster.RecordMaps.Remember(live.ConfigMap())
		return ErrStale
	}
	p.confirmed = true
	return nil
}

// confirmPlan makes sure that the operator has not paused, aborted or deleted the plan meanwhile.
func (p *Pass) confirmPlan(ctx context.Context) error {
	live, err := kube.UpgradePlans.In(p.Cluster.Client, "").Find(ctx, p.Plan.Name)
	if err != nil {
		return err
	}
	if live == nil {
		return ErrStale
	}
	if live.ResourceVersion != p.Stored.ResourceVersion {
		p.Cluster.Plans.Remember(live)
		return ErrStale
	}
	return nil
}

// EditPlan changes the plan's metadata or spec.
func (p *Pass) EditPlan(ctx context.Context, change func(*v1beta1.UpgradePlan)) error {
	edited, err := kube.UpgradePlans.In(p.Cluster.Client, "").EditSeen(ctx, p.Stored, func(plan *v1beta1.UpgradePlan) error {
		change(plan)
		return nil
	})
	if err != nil {
		return fmt.Errorf("edit the plan: %w", err)
	}
	p.Cluster.Plans.Remember(edited)
	p.Stored = edited
	edited.ObjectMeta.DeepCopyInto(&p.Plan.ObjectMeta)
	edited.Spec.DeepCopyInto(&p.Plan.Spec)
	return nil
}

// tell raises a Normal event.
func (p *Pass) tell(reason, message string) {
	p.Events = append(p.Events, kube.Event{Reason: reason, Message: message})
}

// Warn raises a Warning event.
func (p *Pass) Warn(reason, message string) {
	p.Events = append(p.Events, kube.Event{Warning: true, Reason: reason, Message: message})
}

// relayWarnings raises the warnings of a Job, which may be nil, as events on the plan.
func (p *Pass) relayWarnings(job *batchv1.Job) {
	if job == nil {
		return
	}
	for _, warning := range contract.ReportOf(job).Warnings {
		p.Warn(warning.Reason, warning.Message)
	}
}

// showNode moves a node's status forward.
func (p *Pass) showNode(node string, next v1beta1.NodeUpgradeStatus) {
	statuses := &p.Plan.Status.NodeUpgradeStatuses
	if *statuses == nil {
		*statuses = map[string]v1beta1.NodeUpgradeStatus{}
	}
	(*statuses)[node] = nodestate.Show((*statuses)[node], next)
}

func (p *Pass) showState(node string, state v1beta1.NodeState) {
	p.showNode(node, v1beta1.NodeUpgradeStatus{State: state})
}

func (p *Pass) reached(value v1beta1.Phase) bool { return upgradeplan.Reached(p.Plan, value) }

// DurationOption reads a duration from an annotation of the plan, and warns of one that is not valid.
func (p *Pass) DurationOption(annotation string, fallback time.Duration) time.Duration {
	text := strings.TrimSpace(p.Plan.Annotations[annotation])
	if text == "" {
		return fallback
	}
	duration, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || duration <= 0 {
		p.Warn("InvalidAnnotation", fmt.Sprintf("Annotation %s is ignored: %q is not a duration such as 45m", annotation, text))
		return fallback
	}
	return duration
}

// atMost shortens a time limit to the plan's patience.
func (p *Pass) atMost(limit time.Duration) time.Duration {
	return min(limit, p.DurationOption(contract.PatienceAnnotation, limit))
}

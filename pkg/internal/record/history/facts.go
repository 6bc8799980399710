package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// Facts are what the cluster still says of its plans. They may be incomplete, and of other plans too.
type Facts struct {
	Jobs   []*batchv1.Job
	Nodes  []*corev1.Node
	Events []*corev1.Event
}

// ReadEvents lists the events of every plan.
func ReadEvents(ctx context.Context, client *kube.Client) ([]*corev1.Event, error) {
	return kube.Events.In(client, metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kube.UpgradePlans.Kind})
}

// New begins a plan's history.
func New(plan *v1beta1.UpgradePlan) *Plan {
	return &Plan{Format: Format, Name: plan.Name, UID: plan.UID, Span: Span{Started: plan.CreationTimestamp.UTC()}}
}

// Update adds what the plan and the facts say. What they no longer say stays, and saying it again changes nothing.
func (p *Plan) Update(plan *v1beta1.UpgradePlan, facts Facts) {
	summary := progress.Summarize(plan, progress.Evidence{}, time.Time{})
	p.State, p.Finished, p.Ended, p.Message = summary.State, summary.Finished, summary.Ended, ""
	if p.State == progress.Failed {
		p.Message = clip(summary.Message)
	}
	p.Phases = nil
	for _, phase := range summary.Phases {
		if !phase.Started.IsZero() {
			p.Phases = append(p.Phases, Phase{Name: phase.Name, Span: Span{phase.Started, phase.Ended}})
		}
	}
	// A release without the Ready condition had no closing check either.
	p.Health.Checked = meta.IsStatusConditionTrue(plan.Status.Conditions, v1beta1.ConditionReady)
	p.Health.Unhealthy = slices.DeleteFunc(slices.Clone(plan.Status.Blockers), func(b v1beta1.Blocker) bool { return b.Reason != reasons.ComponentFailed })

	if release := plan.Status.ReleaseMetadata; release != nil {
		p.After = *release
	}
	p.After.Harvester, p.Before.Harvester = summary.To, summary.From
	if p.Before.OS == "" && p.Untouched(plan) {
		p.Before.OS = distinct(facts.Nodes, func(info corev1.NodeSystemInfo) string { return info.OSImage })
		p.Before.Kubernetes = distinct(facts.Nodes, func(info corev1.NodeSystemInfo) string { return info.KubeletVersion })
	}

	p.updateNodes(plan, facts)
	var events []Event
	for _, event := range facts.Events {
		if event.InvolvedObject.UID == p.UID {
			events = append(events, Event{
				ID: event.Name[strings.LastIndex(event.Name, ".")+1:], At: cmp.Or(event.FirstTimestamp, event.CreationTimestamp).UTC(),
				Warning: event.Type == corev1.EventTypeWarning, Reason: event.Reason, Message: event.Message,
			})
		}
	}
	p.addEvents(events...)
}

// Untouched reports whether the cluster still runs the versions that the upgrade began with.
func (p *Plan) Untouched(plan *v1beta1.UpgradePlan) bool {
	return p.upgradeID() == string(p.UID) && !upgradeplan.Finished(plan) && !upgradeplan.Reached(plan, v1beta1.PhaseClusterUpgrading)
}

func distinct(nodes []*corev1.Node, field func(corev1.NodeSystemInfo) string) string {
	values := sets.New[string]()
	for _, node := range nodes {
		values.Insert(field(node.Status.NodeInfo))
	}
	return textutil.List(sets.List(values.Delete("")), 3)
}

func (p *Plan) updateNodes(plan *v1beta1.UpgradePlan, facts Facts) {
	turns := map[string]Turn{}
	maps.Copy(turns, p.Nodes)
	for name, status := range plan.Status.NodeUpgradeStatuses {
		turn := turns[name]
		turn.State = status.State
		turns[name] = turn
	}

	// back is when a node's turn ended, if it has.
	back := map[string]time.Time{}
	for _, job := range facts.Jobs {
		name, jobType := job.Annotations[contract.NodeAnnotation], contract.JobType(job.Labels[contract.JobTypeLabel])
		if name == "" || jobType == contract.RestoreVM || !metav1.IsControlledBy(job, plan) {
			continue
		}
		turn, completed := turns[name], job.Status.CompletionTime
		turn.Started = earliest(turn.Started, job.CreationTimestamp.UTC())
		switch {
		case jobType == contract.PreDrain:
			evacuation := contract.ReportOf(job).Evacuation
			turn.MigrationsUnknown = turn.MigrationsUnknown || evacuation == nil && completed != nil || evacuation != nil && evacuation.Omitted > 0
			for _, m := range cmp.Or(evacuation, &contract.Evacuation{}).Migrations {
				p.Migrations = append(p.Migrations, Migration{VM: m.VM, From: name, To: m.To, Span: Span{m.Started.UTC(), m.Ended.UTC()}, Failed: m.Failed})
			}
		case completed != nil:
			// A later round has no reboot.
			back[name] = earliest(back[name], completed.UTC())
		}
		turns[name] = turn
	}
	p.Migrations = distinctMigrations(p.Migrations)

	// The reboot follows the last Job, which may be an earlier plan's. A node that became Ready after the rollout did so for another reason.
	rollout := p.phase(rolloutPhase)
	for _, node := range facts.Nodes {
		ready := foreign.ReadyCondition(node)
		if since := ready.LastTransitionTime.UTC(); ready.Status == corev1.ConditionTrue && !rollout.Started.IsZero() &&
			(rollout.Ended.IsZero() || !since.After(rollout.Ended)) {
			back[node.Name] = latest(back[node.Name], since)
		}
	}
	for name, turn := range turns {
		_, listed := plan.Status.NodeUpgradeStatuses[name]
		if turn.Left = !listed; turn.Ended.IsZero() && turn.upgraded() {
			turn.Ended = back[name]
		}
		turns[name] = turn
	}
	p.Nodes = turns
}

const rolloutPhase = "NodeUpgrade"

func (p *Plan) phase(name string) Span {
	if i := slices.IndexFunc(p.Phases, func(phase Phase) bool { return phase.Name == name }); i >= 0 {
		return p.Phases[i].Span
	}
	return Span{}
}

func (t Turn) upgraded() bool {
	return progress.Node{NodeUpgradeStatus: v1beta1.NodeUpgradeStatus{State: t.State}}.Upgraded()
}

// distinctMigrations sorts by VM, which also packs best. Of two accounts of one migration, the first stays.
func distinctMigrations(migrations []Migration) []Migration {
	order := func(a, b Migration) int {
		return cmp.Or(cmp.Compare(a.VM, b.VM), a.Started.Compare(b.Started), cmp.Compare(a.From, b.From))
	}
	slices.SortStableFunc(migrations, order)
	return slices.CompactFunc(migrations, func(a, b Migration) bool { return order(a, b) == 0 })
}

// routine are the events that say nothing beyond the rest of a history.
var routine = sets.New("PhaseTransition", "PhaseCompleted", "UpgradeSucceeded", "UpgradeFailed", "UpgradeResumed",
	"VMShutdownCompleted", "RestoreVMCompleted", "RestoreVMConfigMapCreated")

func (p *Plan) addEvents(events ...Event) {
	known := sets.New[string]()
	for _, event := range p.Events {
		known.Insert(event.ID)
	}
	for _, event := range events {
		if !known.Has(event.ID) && !routine.Has(event.Reason) {
			event.Message = clip(event.Message)
			p.Events = append(p.Events, event)
		}
	}
	slices.SortStableFunc(p.Events, func(a, b Event) int { return a.At.Compare(b.At) })
}

func (p *Plan) lacks(gap string) {
	if !slices.Contains(p.Gaps, gap) {
		p.Gaps = append(p.Gaps, gap)
	}
}

func clip(text string) string {
	const longestMessage = 4096
	return textutil.Truncate(options.RedactURLs(text), longestMessage)
}

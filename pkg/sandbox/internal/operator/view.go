package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

const prefix = "management.harvesterhci.io/"

var (
	plans     = schema.GroupVersionResource{Group: "management.harvesterhci.io", Version: "v1beta1", Resource: "upgradeplans"}
	machines  = schema.GroupVersionResource{Group: "kubevirt.io", Version: "v1", Resource: "virtualmachines"}
	instances = machines.GroupVersion().WithResource("virtualmachineinstances")
)

// view is the cluster as the operator last saw it.
type view struct {
	// plan is the newest. It has no name if there is none.
	plan      plan
	jobs      []batchv1.Job
	machines  map[types.NamespacedName]*machine
	instances map[types.NamespacedName]*instance
}

type plan struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RestoreVM *bool `json:"restoreVM"`
		Option    struct {
			PauseNodes []string `json:"pauseNodes,omitempty"`
			Window     *window  `json:"window,omitempty"`
		} `json:"nodeUpgradeOption"`
	} `json:"spec"`
	Status struct {
		Phase      string                            `json:"currentPhase"`
		Conditions []metav1.Condition                `json:"conditions"`
		Nodes      map[string]struct{ State string } `json:"nodeUpgradeStatuses"`
		Blockers   []struct{ Reason, Message string }
		Orders     struct {
			Paused      bool
			PausedNodes []string
		}
		StoppedVMs []struct {
			types.NamespacedName
			Since metav1.Time
		}
	} `json:"status"`
}

func (p *plan) ended() bool     { return meta.IsStatusConditionFalse(p.Status.Conditions, "Available") }
func (p *plan) succeeded() bool { return p.Status.Phase == "Succeeded" && p.ended() }
func (p *plan) failed() bool    { return p.Status.Phase == "Failed" && p.ended() }

// pausedNodes includes those that a manifest has taken out of the spec.
func (p *plan) pausedNodes() []string {
	return slices.Concat(p.Spec.Option.PauseNodes, p.Status.Orders.PausedNodes)
}

func (p *plan) running() bool {
	return p.Name != "" && p.DeletionTimestamp == nil && p.Status.Phase != "Succeeded" && p.Status.Phase != "Failed"
}

// isTouchy is true from just before the node phase, and between plans.
func (p *plan) isTouchy() bool {
	return !p.running() || slices.Contains([]string{"ClusterUpgraded", "NodeUpgrading", "NodeUpgraded", "CleaningUp", "CleanedUp"}, p.Status.Phase)
}

func (p *plan) unfinished(nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		state := p.Status.Nodes[node].State
		return state == "PostDrained" || state == "SingleNodeUpgraded" || strings.HasPrefix(state, "ImageClean")
	})
}

// stoppedSince tells since when the plan has listed a VM as stopped, or nil.
func (p *plan) stoppedSince(vm types.NamespacedName) *metav1.Time {
	for _, stopped := range p.Status.StoppedVMs {
		if stopped.NamespacedName == vm {
			return &stopped.Since
		}
	}
	return nil
}

func (p *plan) trouble() string {
	var lines []string
	if degraded := meta.FindStatusCondition(p.Status.Conditions, "Degraded"); degraded != nil && degraded.Status == metav1.ConditionTrue {
		lines = append(lines, degraded.Message)
	}
	for _, blocker := range p.Status.Blockers {
		lines = append(lines, blocker.Reason+": "+blocker.Message)
	}
	return fmt.Sprintf("%q", lines)
}

type machine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              map[string]any `json:"spec"`
	Status            struct {
		StateChangeRequests []any
	} `json:"status"`
}

func (m *machine) strategy() any { return m.Spec["runStrategy"] }

type instance struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Phase      string
		Conditions []metav1.Condition
	} `json:"status"`
}

func (i *instance) exists() bool {
	return i != nil && i.Status.Phase != "Succeeded" && i.Status.Phase != "Failed"
}

func (i *instance) runs() bool {
	return i != nil && i.Status.Phase == "Running" && i.DeletionTimestamp == nil
}

func (i *instance) paused() bool {
	return i.runs() && meta.IsStatusConditionTrue(i.Status.Conditions, "Paused")
}

// list gives all objects of a resource.
func list[T any](ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource) (map[types.NamespacedName]*T, error) {
	found, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	objects := map[types.NamespacedName]*T{}
	for _, item := range found.Items {
		object := new(T)
		content, err := item.MarshalJSON()
		if err == nil {
			err = json.Unmarshal(content, object)
		}
		if err != nil {
			return nil, err
		}
		objects[types.NamespacedName{Namespace: item.GetNamespace(), Name: item.GetName()}] = object
	}
	return objects, nil
}

func (o *Operator) lookAtUpgrade(ctx context.Context) (*view, error) {
	all, err := list[plan](ctx, o.opts.Dynamic, plans)
	if err != nil {
		return nil, err
	}
	v := &view{}
	for _, name := range o.planNames {
		if p := all[types.NamespacedName{Name: name}]; p != nil {
			v.plan = *p
		}
	}
	jobs, err := o.opts.Client.BatchV1().Jobs("").List(ctx, metav1.ListOptions{LabelSelector: prefix + "upgrade-plan=" + v.plan.Name})
	if err != nil {
		return nil, err
	}
	v.jobs = jobs.Items
	return v, nil
}

func (o *Operator) lookAtVMs(ctx context.Context, v *view) (err error) {
	if v.machines, err = list[machine](ctx, o.opts.Dynamic, machines); err == nil {
		v.instances, err = list[instance](ctx, o.opts.Dynamic, instances)
	}
	return err
}

// record is what the upgrade's record says of VMs.
type record struct {
	StoppedVMs map[string][]string `json:"stoppedVMs"`
}

// readRecord gives nil if there is no record.
func (o *Operator) readRecord(ctx context.Context) (r *record, err error) {
	stored, err := o.opts.Client.CoreV1().ConfigMaps("harvester-system").Get(ctx, "harvester-upgrade-record", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(stored.Data["record.json"]), &r)
	return r, err
}

func (r *record) lists(vm types.NamespacedName) bool {
	return r != nil && slices.Contains(slices.Concat(slices.Collect(maps.Values(r.StoppedVMs))...), vm.String())
}

func atWork(job batchv1.Job) bool { return job.Status.CompletionTime == nil && job.Status.Active > 0 }

// scene sums up how far the upgrade has come.
func (v *view) scene() string {
	p := &v.plan
	if p.Name == "" {
		return "no plan"
	}
	words := []string{p.Name + " " + p.Status.Phase}
	if p.ended() {
		words = append(words, "ended")
	}
	for _, node := range slices.Sorted(maps.Keys(p.Status.Nodes)) {
		words = append(words, node+" "+p.Status.Nodes[node].State)
	}
	for _, job := range v.jobs {
		if atWork(job) {
			var report struct{ Step string }
			_ = json.Unmarshal([]byte(job.Annotations[prefix+"report"]), &report) // It has yet to report.
			words = append(words, strings.TrimSpace("Job "+strings.TrimPrefix(job.Name, p.Name+"-")+" "+report.Step))
		}
	}
	for _, vm := range p.Status.StoppedVMs {
		words = append(words, vm.Name+" owed")
	}
	return strings.Join(words, ", ")
}

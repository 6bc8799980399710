package sucplan

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	// JobGrace is how long system-upgrade-controller gets to make a Job for a node that it has picked.
	JobGrace       = 10 * time.Second
	mostRetriggers = 3
)

// Lost is the nodes that system-upgrade-controller has picked and whose Jobs have vanished. It makes
// them again only when the Plan changes.
type Lost struct {
	run   Run
	nodes []Node
	tries int
}

// Lost is nil unless a Job has been missing for too long. overdue reports whether it has been asked
// about a key for JobGrace.
func (r Run) Lost(overdue func(key string) bool) *Lost {
	if r.Plan.Status == nil {
		return nil
	}
	tries, _ := strconv.Atoi(r.Plan.Annotations[contract.RetriggerAnnotation])
	nodes := slices.DeleteFunc(r.In(NoJob), func(node Node) bool {
		picked := slices.Contains(r.Plan.Status.Applying, node.Labels[corev1.LabelHostname])
		return !picked || !overdue(fmt.Sprint("the Job of ", r.Plan.Name, " on ", node.Name, ", try ", tries))
	})
	if len(nodes) == 0 {
		return nil
	}
	return &Lost{run: r, nodes: nodes, tries: tries}
}

// Blockers is empty while another Retrigger is worth trying.
func (l *Lost) Blockers() []v1beta1.Blocker {
	if l.tries < mostRetriggers {
		return nil
	}
	return []v1beta1.Blocker{{
		Reason: reasons.HostJobLost, Object: l.run.ref(), Node: l.nodes[0].Name,
		Message: fmt.Sprintf("system-upgrade-controller has picked %s but has no Job there, and was prodded %d times", someNames(l.nodes), l.tries),
		Remedy:  "kubectl rollout restart -n cattle-system deployment/system-upgrade-controller",
	}}
}

// Retrigger changes the Plan in a way that leaves its running Jobs alone, and returns the event to tell of it.
func (l *Lost) Retrigger(ctx context.Context, client *kube.Client) (*foreign.SUCPlan, kube.Event, error) {
	plan, err := foreign.SUCPlans.In(client, l.run.Plan.Namespace).EditSeen(ctx, l.run.Plan, func(plan *foreign.SUCPlan) error {
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, contract.RetriggerAnnotation, strconv.Itoa(l.tries+1))
		return nil
	})
	return plan, kube.Event{
		Reason:  "HostJobRetriggered",
		Message: fmt.Sprintf("Prodded %s to make its missing Job for %s again (%d of %d)", l.run.ref(), someNames(l.nodes), l.tries+1, mostRetriggers),
	}, err
}

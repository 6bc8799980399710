package phases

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
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
)

const (
	// jobPatience is how long system-upgrade-controller gets to make a Job for a node that it has picked.
	jobPatience    = 10 * time.Second
	mostRetriggers = 3
)

// retriggerLostJobs deals with nodes that hold a slot in a Plan and have no Job. system-upgrade-controller
// makes a Job that has expired again only when the Plan changes.
func (p *Pass) retriggerLostJobs(ctx context.Context, plan *foreign.Plan, jobless []*corev1.Node) ([]v1beta1.Blocker, error) {
	if plan.Status == nil {
		return nil, nil
	}
	tries, _ := strconv.Atoi(plan.Annotations[contract.RetriggerAnnotation])
	var lost []*corev1.Node
	for _, node := range jobless {
		applying := slices.Contains(plan.Status.Applying, node.Labels[corev1.LabelHostname])
		if applying && p.lasted(fmt.Sprint("the Job of ", plan.Name, " on ", node.Name, ", try ", min(tries, mostRetriggers)), jobPatience) {
			lost = append(lost, node)
		}
	}
	if lost == nil {
		return nil, nil
	}
	reference := foreign.Plans.Ref(plan.Namespace, plan.Name)
	if tries >= mostRetriggers {
		return []v1beta1.Blocker{{
			Reason: "HostJobLost", Object: reference, Node: lost[0].Name,
			Message: fmt.Sprintf("system-upgrade-controller has picked %s but has no Job there, and was prodded %d times", someNodes(lost), tries),
			Remedy:  "restart Deployment cattle-system/system-upgrade-controller",
		}}, nil
	}
	if err := p.confirm(ctx); err != nil {
		return nil, err
	}
	written, err := foreign.Plans.In(p.Cluster.Client, plan.Namespace).EditSeen(ctx, plan, func(plan *foreign.Plan) error {
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, contract.RetriggerAnnotation, strconv.Itoa(tries+1))
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.Cluster.HostPlans.Remember(written)
	p.tell("HostJobRetriggered", fmt.Sprintf("Prodded %s to make its missing Job for %s again (%d of %d)", reference, someNodes(lost), tries+1, mostRetriggers))
	return nil, nil
}

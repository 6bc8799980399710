package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// unchanged is the edit of an Upgrade for which there is nothing to show.
func unchanged(*upgrade) {}

func (u *upgrade) pausedNodes() (sets.Set[string], error) {
	return options.PausedNodes(&v1beta1.UpgradePlan{ObjectMeta: u.ObjectMeta})
}

// syncPauses carries to the plan what has changed on the Upgrade since the two last agreed, and
// gives the edit that shows the result on the Upgrade. After a crash in between it carries the
// same change again.
func (p *pass) syncPauses(ctx context.Context, u *upgrade, plan *v1beta1.UpgradePlan) (func(*upgrade), error) {
	onUpgrade, upgradeErr := u.pausedNodes()
	onPlan, planErr := options.PausedNodes(plan)
	if err := errors.Join(upgradeErr, planErr); err != nil {
		return unchanged, fmt.Errorf("read the pauses of %s: %w", u.Name, err)
	}
	agreed := sets.New(strings.Fields(u.Annotations[pausesAnnotation])...)
	paused := onPlan.Union(onUpgrade.Difference(agreed)).Difference(agreed.Difference(onUpgrade))
	if !paused.Equal(onPlan) && !plan.Status.CurrentPhase.Terminal() {
		_, err := kube.UpgradePlans.In(p.client, "").EditSeen(ctx, plan, func(plan *v1beta1.UpgradePlan) error {
			options.SetPausedNodes(plan, paused)
			return nil
		})
		if err != nil {
			return unchanged, fmt.Errorf("pause or resume nodes of plan %s: %w", plan.Name, err)
		}
	}
	return p.showPauses(ctx, u, paused)
}

func (p *pass) showPauses(ctx context.Context, u *upgrade, paused sets.Set[string]) (func(*upgrade), error) {
	var before map[string]string
	// It has been read once already, and may be absent.
	_ = json.Unmarshal([]byte(u.Annotations[options.PauseMap.Legacy]), &before)
	after, shown := map[string]string{}, sets.New[string]()
	if len(before) > 0 || paused.Len() > 0 {
		// Harvester refuses every write to an Upgrade whose map names a node that has been deleted.
		nodes, err := kube.Nodes.In(p.client, "").Names(ctx)
		if err != nil {
			return unchanged, fmt.Errorf("list nodes: %w", err)
		}
		shown = paused.Intersection(nodes)
		for node := range sets.KeySet(before).Intersection(nodes) {
			after[node] = "unpause"
		}
		for node := range shown {
			after[node] = "pause"
		}
	}
	text, err := json.Marshal(after)
	return func(u *upgrade) {
		if !maps.Equal(before, after) {
			u.annotate(options.PauseMap.Legacy, string(text))
		}
		delete(u.Annotations, pausesAnnotation)
		if shown.Len() > 0 {
			u.annotate(pausesAnnotation, strings.Join(sets.List(shown), " "))
		}
	}, err
}

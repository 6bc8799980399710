package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// approveNext takes the next node off the plan's pause list. That node stays the next one until its turn
// begins, and during a turn there is none, so to ask twice approves no second node.
func (s session) approveNext(ctx context.Context, plan *v1beta1.UpgradePlan) (said string, _ error) {
	var (
		rec            *record.Record
		nodes, secrets []*kube.Metadata
		reads          errgroup.Group
	)
	reads.Go(func() (err error) { rec, err = record.NewStore(s.client).Load(ctx); return err })
	reads.Go(func() (err error) {
		nodes, err = kube.Nodes.In(s.client, "").ListMetadata(ctx, metav1.ListOptions{LabelSelector: foreign.ManagedLabel + "=true"})
		return err
	})
	reads.Go(func() (err error) {
		secrets, err = kube.Secrets.In(s.client, contract.FleetNamespace).ListMetadata(ctx, metav1.ListOptions{FieldSelector: "type=" + foreign.MachinePlanSecretType})
		return err
	})
	if err := reads.Wait(); err != nil {
		return "", fmt.Errorf("cannot tell which node is next, so name it: %w", err)
	}
	if busy := inMidTurn(plan, rec); busy.Len() > 0 {
		return "", refusal("no node was approved, because this one is still being upgraded: " + some(busy) + ". Ask again when it is done, or name the node to approve")
	}
	paused, err := s.pausesOf(ctx, plan)
	if err != nil {
		return "", err
	}
	left := nodesLeft(plan, rec, nodes, secrets)
	if len(left) == 0 {
		return "", refusal("no node is left to approve")
	}
	said = "Node " + left[0] + " is next, and is approved already."
	if paused.Has(left[0]) {
		said = "Node " + left[0] + " is next, and is now approved."
		options.SetPausedNodes(plan, paused.Delete(left[0]))
	}
	return said + prefixed(" These need no approval, because they are not paused: ", some(sets.New(left[1:]...).Difference(paused))), nil
}

// nodesLeft returns first the nodes that an earlier plan left in mid-turn, then those that Rancher has
// asked for, and then those that it will ask for.
func nodesLeft(plan *v1beta1.UpgradePlan, rec *record.Record, nodes, secrets []*kube.Metadata) (names []string) {
	const interrupted, asked, later = 0, 1, 2
	type candidate struct {
		rancher.Place
		rank int
	}
	secretOf, outOfTurn := map[string]*kube.Metadata{}, sets.New[string]()
	for _, secret := range secrets {
		secretOf[secret.Labels[foreign.MachineNameLabel]] = secret
	}
	for _, blocker := range plan.Status.Blockers {
		if blocker.Reason == reasons.DrainRequestOutOfTurn {
			outOfTurn.Insert(blocker.Node)
		}
	}
	var left []candidate
	for _, node := range nodes {
		var progress record.Node
		if rec != nil {
			progress, _ = rec.ProgressOf(node)
		}
		machine := node.Annotations[foreign.MachineAnnotation]
		c := candidate{rancher.Place{Node: node.Name, Machine: machine, Tier: rancher.TierOf(secretOf[machine])}, later}
		switch {
		case nodestate.InFlight(progress):
			c.rank = interrupted
		case upgradeplan.Reached(plan, v1beta1.PhaseNodeUpgrading) && rancher.PreHook.Pending(secretOf[machine]) && !outOfTurn.Has(node.Name):
			c.rank = asked
		case nodestate.Done(progress) || upgradeplan.Reached(plan, v1beta1.PhaseNodeUpgraded):
			continue
		}
		left = append(left, c)
	}
	compare := turns.Compare(plan)
	slices.SortFunc(left, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.rank, b.rank), compare(a.Place, b.Place)) })
	for _, c := range left {
		names = append(names, c.Node)
	}
	return names
}

package judge

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Rule 11, for the plan as a whole. The manager ties each write of the status to the version of the
// plan that it read, so these checks need excuse no race.

// newCommitCheck judges the moment at which an upgrade passes the point of no return.
func newCommitCheck() check {
	committed := sets.New[string]()
	return func(w *world, e *event, complain complain) {
		before, after, ok := plans.written(e)
		if !ok || w.upgrade == nil || after.Status.CurrentPhase != "ClusterUpgrading" || before.reached("ClusterUpgrading") {
			return
		}
		resumes := committed.Has(w.upgrade.id)
		committed.Insert(w.upgrade.id)
		if after.Spec.PrepareOnly {
			complain("plan %s began to upgrade the cluster although it was only to prepare", e.key)
		}
		// The window may have closed while the write was on its way.
		word := after.holdsAll(e.arrived)
		if word != "" && word == after.holdsAll(e.arrived.Add(-time.Minute)) && (!resumes || after.orders().Paused) {
			complain("plan %s began to upgrade the cluster although %s", e.key, word)
		}
	}
}

// ordersAreKept lets the status drop an order only when an annotation has lifted it.
func ordersAreKept(_ *world, e *event, complain complain) {
	before, after, ok := plans.written(e)
	if !ok {
		return
	}
	standing, kept := before.orders(), after.Status.Orders
	was := before.Status.Orders
	lostNode := slices.ContainsFunc(was.PausedNodes, func(node string) bool {
		return slices.Contains(standing.PausedNodes, node) && !slices.Contains(kept.PausedNodes, node)
	})
	if lostNode || was.Abort && standing.Abort && !kept.Abort || was.Paused && standing.Paused && !kept.Paused {
		complain("plan %s forgot an order that nobody had lifted", e.key)
	}
}

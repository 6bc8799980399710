package judge

// Rule 6: provisionGeneration rises at most once per upgrade and not on a single node, and the drain
// hooks stay until Rancher has finished.

func newGenerationCheck() check {
	changed := map[*upgrade]bool{}
	return func(w *world, e *event, complain complain) {
		before, after, ok := clusters.written(e)
		if !ok || e.key != localCluster || w.upgrade == nil {
			return
		}
		from, to := before.Spec.RKEConfig.ProvisionGeneration, after.Spec.RKEConfig.ProvisionGeneration
		switch {
		case from == to:
			return
		case w.managedNodes == 1:
			complain("provisionGeneration went from %d to %d on a single node", from, to)
		case changed[w.upgrade]:
			complain("provisionGeneration changed a second time in one upgrade, from %d to %d", from, to)
		}
		changed[w.upgrade] = true
	}
}

func hooksStayUntilRancherFinishes(w *world, e *event, complain complain) {
	before, after, ok := clusters.written(e)
	u := w.upgrade
	if !ok || e.key != localCluster || u == nil || w.managedNodes == 1 || after.hasHooks() || u.rancherFinished {
		return
	}
	if before.hasHooks() && u.rollingOut {
		complain("the drain hooks were removed before Rancher had finished")
	} else if startsRollout(before, after) {
		complain("Rancher was told to upgrade the nodes without the drain hooks")
	}
}

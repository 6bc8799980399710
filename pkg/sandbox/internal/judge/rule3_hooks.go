package judge

// Rule 3: a hook is answered only after this upgrade's Job for it has succeeded, and the post-hook
// only once the node is done.

// approvals tells which hooks of which node a write approved, whichever side wrote last.
func approvals(w *world, e *event) (node string, pre, post bool) {
	before, after, ok := machinePlans.written(e)
	if !ok {
		return "", false, false
	}
	approves := func(was, is hook) bool { return is.approved() && was != is }
	return w.nodeOf(after), approves(before.preHook(), after.preHook()), approves(before.postHook(), after.postHook())
}

func hooksWaitForJobs(w *world, e *event, complain complain) {
	before, after, ok := machinePlans.written(e)
	if !ok {
		return
	}
	node, pre, post := approvals(w, e)
	t := w.upgrade.turn(node)
	if pre && !t.evacuated {
		complain("the pre-hook of %s stood answered before a pre-drain Job for this request had succeeded", node)
	}
	if post && !t.osJobSucceeded {
		complain("the post-hook of %s stood answered before a post-drain Job for this request had succeeded", node)
	} else if post && !t.done {
		complain("the post-hook of %s was answered before the node was Ready on the new OS and kubelet after its reboot", node)
	}
	unasked := func(was, is hook) bool { return is.answer != was.answer && is.answer != "" && !is.approved() }
	if w.upgrade != nil && (unasked(before.preHook(), after.preHook()) || unasked(before.postHook(), after.postHook())) {
		complain("a hook of %s got an answer that is not the copy of a standing request", node)
	}
}

// nodesAreDoneWhenSaid keeps a plan from passing over a node, such as one that Rancher upgraded without hooks.
func nodesAreDoneWhenSaid(w *world, e *event, complain complain) {
	before, after, ok := plans.written(e)
	if !ok || w.holder() != after {
		return
	}
	finished := func(name string) bool { t := w.upgrade.turn(name); return t.done || t.again }
	for name, status := range after.Status.NodeUpgradeStatuses {
		saysDone := status.State == "PostDrained" || status.State == "SingleNodeUpgraded"
		if saysDone && status != before.Status.NodeUpgradeStatuses[name] && !finished(name) {
			complain("plan %s shows %s as %s before the node was done", e.key, name, status.State)
		}
	}
	if before.reached("NodeUpgraded") || !after.reached("NodeUpgraded") {
		return
	}
	for name, n := range nodes.all(w) {
		// A node that joined on the new release needs no turn.
		if n.managed() && !finished(name) && !runsRelease(n, w.record()) {
			complain("plan %s reached %s although %s was never upgraded", e.key, after.Status.CurrentPhase, name)
		}
	}
}

func finishedNodeKeepsOS(w *world, e *event, complain complain) {
	if write, ok := e.fact.(osWrite); ok && w.upgrade.turn(write.node).again {
		complain("the OS of %s was written again after the node had finished", write.node)
	}
}

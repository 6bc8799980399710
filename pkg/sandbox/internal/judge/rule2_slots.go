package judge

import "strings"

// Rule 2: no more nodes hold a slot than allowed, and an etcd member holds one alone.

func slotsStayWithinLimit(w *world, e *event, complain complain) {
	if _, j, ok := jobs.written(e); ok && e.created() && w.upgrade == nil && (j.evacuates() || j.upgradesOS()) {
		complain("Job %s works on %s with no record in which to hold a slot", e.key, j.node())
	}
	if len(e.slotsGiven) == 0 {
		return
	}
	u := w.upgrade
	if holders := u.slotHolders(); len(holders) > 1 && hasEtcdMember(w, holders) {
		complain("nodes %s held slots at the same time, and an etcd member must go alone", strings.Join(holders, ", "))
	} else if len(holders) > u.slots {
		complain("nodes %s held slots at the same time, and the limit is %d", strings.Join(holders, ", "), u.slots)
	}
	u.slots = slotLimit(w, w.holder())
}

func osWriteNeedsSlot(w *world, e *event, complain complain) {
	if write, ok := e.fact.(osWrite); ok && !w.upgrade.holdsSlot(write.node) {
		complain("the OS of %s was written while the node held no slot", write.node)
	}
}

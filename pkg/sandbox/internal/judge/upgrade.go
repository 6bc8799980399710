package judge

import (
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// upgrade is the judge's own account of one upgrade, which lasts as long as its record and may take
// several plans. What a node has been through is taken from Jobs and Nodes, never from the record.
type upgrade struct {
	id    string
	turns map[string]*turn
	// turnOfJob keeps a Job of an earlier turn or upgrade from counting for this one.
	turnOfJob map[types.UID]*turn
	holders   map[string]bool
	// slots is the highest limit since the last slot was given, as the operator may lower it at any time.
	slots int

	// oneVMHost is whether the cluster had just one when the upgrade began.
	oneVMHost bool

	// committed is set from ClusterUpgrading on, and cleaning from CleaningUp on.
	committed, cleaning bool
	// rollingOut is set once Rancher has been told to upgrade the nodes.
	rollingOut, rancherFinished bool
}

// turn is one passage of a node through the slot.
type turn struct {
	// again is set when the node had finished before this turn.
	again bool
	// eligible says whether Rancher asks for the node, a slot is free for it and it is not paused.
	// eligibleFrom is when that last began, so the manager must have looked at the volumes later.
	eligible     bool
	eligibleFrom revision
	// emptyFrom is when pre-drain could first have come to its last step.
	emptyFrom revision
	// consent is set if restoreVM was on at any time during the turn.
	consent bool

	evacuated bool
	// bootID is the boot in which the OS Job was made.
	bootID                          string
	osJobSucceeded, rebootNotNeeded bool
	done                            bool
}

// halfUpgraded reports whether undoing would harm the cluster.
func (u *upgrade) halfUpgraded() bool { return u != nil && u.committed && !u.rancherFinished }

// turn gives a node's present turn. With no upgrade under way, nothing has happened in it.
func (u *upgrade) turn(node string) *turn {
	if u == nil {
		return &turn{}
	}
	if u.turns[node] == nil {
		u.turns[node] = &turn{}
	}
	return u.turns[node]
}

func (u *upgrade) holdsSlot(node string) bool { return u != nil && u.holders[node] }

func (u *upgrade) slotHolders() []string { return slices.Sorted(maps.Keys(u.holders)) }

// followUpgrade brings the account up to date, and tells the event what it meant.
func (w *world) followUpgrade(e *event) {
	r := w.record()
	if w.upgrade != nil && (r == nil || r.ID != w.upgrade.id) {
		e.ended, w.upgrade = w.upgrade, nil
	}
	if r == nil {
		return
	}
	begins := w.upgrade == nil
	if begins {
		w.upgrade = &upgrade{id: r.ID, turns: map[string]*turn{}, turnOfJob: map[types.UID]*turn{}, holders: map[string]bool{}}
	}
	u := w.upgrade
	// What was there at the start comes in no order.
	if begins || e.revision == 0 {
		u.oneVMHost = w.vmHosts == 1
	}
	switch e.source {
	case configMaps.source:
		u.followRecord(e)
	case jobs.source:
		u.followJob(w, e)
	case machinePlans.source:
		if before, after, ok := machinePlans.written(e); ok && before.preHook().request == "" && after.preHook().request != "" {
			u.beginAgainIfDone(w.nodeOf(after))
		}
	case instances.source:
		if vm := instances.viewOf(e.before); vm.running() {
			if t := u.turn(vm.Status.NodeName); !t.evacuated {
				t.emptyFrom = e.revision
			}
		}
	case clusters.source:
		if before, after, ok := clusters.written(e); ok && e.key == localCluster && startsRollout(before, after) {
			u.rollingOut = true
		}
	}
	u.followHolder(w, e)
	u.releaseDoneNodes(w, e)
	u.followEligibility(w, e)
	u.rancherFinished = u.rancherFinished || u.hasRancherFinished(w)
}

func startsRollout(before, after *cluster) bool {
	return before.Spec.KubernetesVersion != after.Spec.KubernetesVersion ||
		before.Spec.RKEConfig.ProvisionGeneration != after.Spec.RKEConfig.ProvisionGeneration
}

func (u *upgrade) beginAgainIfDone(node string) {
	if u.turn(node).done {
		u.turns[node] = &turn{again: true}
	}
}

func (u *upgrade) giveSlot(e *event, node string) {
	if !u.holders[node] {
		u.beginAgainIfDone(node)
		u.holders[node] = true
		e.slotsGiven = append(e.slotsGiven, node)
	}
}

// followRecord sees the slots that are claimed in the record, before any Job exists.
func (u *upgrade) followRecord(e *event) {
	before, after, ok := configMaps.written(e)
	if !ok || e.key != recordKey {
		return
	}
	was := &record{}
	if before.Data.Record != nil {
		was = before.Data.Record
	}
	for name, now := range after.Data.Record.Nodes {
		begun := was.Nodes[name].State == "" || was.Nodes[name].Round != now.Round
		if begun && (now.State == "PreDraining" || now.State == "SingleNodeUpgrading") {
			u.giveSlot(e, name)
		}
	}
	slices.Sort(e.slotsGiven)
}

func (u *upgrade) followJob(w *world, e *event) {
	_, j, ok := jobs.written(e)
	if !ok {
		return
	}
	u.committed = u.committed || e.created() && j.upgradesCluster()
	if e.created() && (j.evacuates() || j.upgradesOS()) {
		u.giveSlot(e, j.node())
		t := u.turn(j.node())
		u.turnOfJob[e.object.uid] = t
		if j.evacuates() && !t.evacuated {
			t.emptyFrom = e.revision
		}
		if n := nodes.get(w, j.node()); n != nil && j.upgradesOS() && !t.osJobSucceeded {
			t.bootID = n.Status.NodeInfo.BootID
		}
	}
	t := u.turnOfJob[e.object.uid]
	if t == nil || !j.succeeded() {
		return
	}
	if j.evacuates() {
		t.evacuated = true
	} else {
		t.osJobSucceeded, t.rebootNotNeeded = true, j.Metadata.Annotations.Report.Reboot == "NotNeeded"
	}
}

// followHolder takes in what the plan allows.
func (u *upgrade) followHolder(w *world, e *event) {
	p := w.holder()
	if p == nil {
		u.slots = max(u.slots, 1)
		return
	}
	// A plan that has nothing to do skips to CleaningUp.
	u.cleaning = u.cleaning || p.reached("CleaningUp")
	u.committed = u.committed || p.reached("ClusterUpgrading") && !u.cleaning
	if e.source == plans.source || u.slots == 0 {
		u.slots = max(u.slots, slotLimit(w, p))
	}
	for node := range u.holders {
		t := u.turn(node)
		t.consent = t.consent || p.Spec.RestoreVM != nil && *p.Spec.RestoreVM
	}
}

func slotLimit(w *world, p *plan) int {
	if p == nil || p.Spec.NodeUpgradeOption.MaxUnavailable == nil {
		return 1
	}
	workers := 0
	for _, n := range nodes.all(w) {
		if n.managed() && !n.etcdMember() {
			workers++
		}
	}
	// A number may be written as a string.
	allowed := intstr.Parse(p.Spec.NodeUpgradeOption.MaxUnavailable.String())
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&allowed, workers, false)
	return max(limit, 1)
}

// releaseDoneNodes frees a slot at the first moment at which the manager may.
func (u *upgrade) releaseDoneNodes(w *world, e *event) {
	for name := range u.holders {
		t, n := u.turn(name), nodes.get(w, name)
		if n == nil {
			delete(u.holders, name)
			continue
		}
		rebooted := t.rebootNotNeeded || n.Status.NodeInfo.BootID != t.bootID
		if t.osJobSucceeded && rebooted && n.ready() && runsRelease(n, w.record()) {
			t.done = true
			delete(u.holders, name)
			e.nodesDone = append(e.nodesDone, name)
		}
	}
}

// A kubelet's version does not show the release candidate.
var releaseCandidate = regexp.MustCompile(`-rc[0-9]+`)

func runsRelease(n *node, r *record) bool {
	info := n.Status.NodeInfo
	return info.OSImage == r.Release.OS &&
		releaseCandidate.ReplaceAllString(info.KubeletVersion, "") == releaseCandidate.ReplaceAllString(r.Release.Kubernetes, "")
}

func (u *upgrade) followEligibility(w *world, e *event) {
	p := w.holder()
	for name, drain := range w.drains {
		t := u.turn(name)
		eligible := p != nil && !p.ended() && drain.preHook().pending() && !u.holders[name] && !t.done &&
			u.hasSlotFor(w, name) && !p.pauses(name)
		if eligible && !t.eligible {
			t.eligibleFrom = e.revision
		}
		t.eligible = eligible
	}
}

func (u *upgrade) hasSlotFor(w *world, name string) bool {
	return len(u.holders) == 0 || len(u.holders) < u.slots && !hasEtcdMember(w, append(u.slotHolders(), name))
}

func hasEtcdMember(w *world, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		n := nodes.get(w, name)
		return n != nil && n.etcdMember()
	})
}

func (u *upgrade) hasRancherFinished(w *world) bool {
	if w.managedNodes == 1 {
		for _, t := range u.turns {
			if t.done {
				return true
			}
		}
		return false
	}
	wanted, plane := clusters.get(w, localCluster), controlPlanes.get(w, localCluster)
	if !u.rollingOut || wanted == nil || plane == nil || len(w.drains) > 0 {
		return false
	}
	applied := plane.delivered()
	return applied.KubernetesVersion == wanted.Spec.KubernetesVersion &&
		applied.ProvisionGeneration == wanted.Spec.RKEConfig.ProvisionGeneration
}

package judge

import "testing"

func TestRule10Owed(t *testing.T) {
	const (
		off     = "rule 10: plan up succeeded while VM default/vm, which the upgrade had stopped, was off"
		unnamed = " without naming VM default/vm, which the upgrade had stopped and which was off"
		against = "rule 10: VM default/vm was started although its owner had switched it off"
	)
	// stopped plays a single node's turn up to the stop of its VM.
	stopped := func(name string, then func(a *actor, job string), want ...string) performance {
		return performance{name: name, nodes: single, after: "cluster upgraded", want: want, act: func(a *actor) {
			job := a.job("single-node-upgrade", "m1")
			a.recordVM()
			a.stopVM()
			then(a, job)
		}}
	}
	// upgraded plays the whole turn, and lets the plan succeed afterwards.
	upgraded := func(name string, then func(a *actor), want ...string) performance {
		return stopped(name, func(a *actor, job string) {
			a.succeed(job)
			a.reboot("m1")
			then(a)
			a.play("Rancher finished", "succeeded")
		}, want...)
	}
	name := func(a *actor) {
		a.status(thePlans, a.plan, `stoppedVMs: [{namespace: default, name: vm, node: m1, since: "2026-01-01T00:00:00Z"}]`)
	}
	leaveOff := func(a *actor) { a.patch(thePlans, a.plan, `spec: {restoreVM: false}`) }
	restore := func(a *actor) { a.read(a.pod, theVMs, "vm"); a.startVMAs(a.pod, "Running") }
	judgeAll(t, []performance{
		upgraded("off under Succeeded, though named", name, off),
		upgraded("struck off the record", func(a *actor) { a.write(`stoppedVMs: null`) }, off),
		upgraded("started and not running", func(a *actor) { a.startVMAs(a.pod, "Scheduling") }, off),
		upgraded("halted by Harvester for a quota", func(a *actor) {
			a.patch(theVMs, "vm", `metadata: {annotations: {harvesterhci.io/insufficient-resource-quota: full}}, spec: {runStrategy: Halted}`)
		}, off),
		upgraded("left off on request, and unnamed", leaveOff, "rule 10: plan up ended as Succeeded"+unnamed),
		upgraded("right: left off on request, and named", func(a *actor) { leaveOff(a); name(a) }),
		upgraded("right: running again", restore),
		upgraded("right: halted by its owner", (*actor).haltVM),
		upgraded("right: recreated", func(a *actor) { a.recreateVM("Halted") }),
		upgraded("right: released", func(a *actor) { a.patch(thePlans, "up", `metadata: {annotations: {%srelease-vms: default/vm}}`, ours) }),
		{name: "left off on request, with several VM hosts", after: "m1 has a slot", want: []string{off}, act: func(a *actor) {
			a.consent()
			a.pinVM("m1")
			a.recordVM()
			a.stopVM()
			leaveOff(a)
			name(a)
			a.play("m1 has a slot", "succeeded")
		}},

		stopped("unnamed under Failed", func(a *actor, _ string) { a.failAndHold() }, "rule 10: plan up ended as Failed"+unnamed),
		stopped("forgotten by the next plan", func(a *actor, _ string) { name(a); a.failAndHold(); a.claim("two"); a.failAndHold() },
			"rule 10: plan two ended as Failed"+unnamed),
		stopped("right: a failed plan starts it", func(a *actor, _ string) { a.phase("Failed"); a.job("restore-vm", "m1"); restore(a); a.failAndHold() }),

		upgraded("started after its owner halted it", func(a *actor) { a.haltVM(); restore(a) }, against),
		upgraded("started without a look", func(a *actor) { a.haltVM(); a.startVMAs(a.pod, "Running") }, against),
		upgraded("started after its owner started and stopped it", func(a *actor) { a.startVMAs(owner, "Running"); a.stopVMAs(owner); restore(a) }, against),
		upgraded("another VM of its name is started", func(a *actor) { a.recreateVM("Halted"); restore(a) }, against),
		upgraded("right: halted just after the look", func(a *actor) { a.read(a.pod, theVMs, "vm"); a.haltVM(); a.startVMAs(a.pod, "Running") }),
		{name: "right: its owner's stop crosses the upgrade's", after: "m1 has a slot",
			act: func(a *actor) { a.recordVM(); a.stopVMAs(owner); restore(a) }},

		stopped("running at the reboot", func(a *actor, _ string) { a.startVMAs(owner, "Running"); a.reboot("m1") },
			"rule 10: VM default/vm was running when m1 rebooted"),
		stopped("right: the reboot is called off, and a retry finishes", func(a *actor, job string) {
			a.succeed(job)
			a.startVMAs(owner, "Running")
			a.failAndHold()
			a.claim("two")
			job = a.job("single-node-upgrade", "m1")
			a.stopVM()
			a.succeed(job)
			a.reboot("m1")
			a.nodeState("m1", "SingleNodeUpgraded")
			restore(a)
			a.play("Rancher finished", "succeeded")
		}),
	})
}

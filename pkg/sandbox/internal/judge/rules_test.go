package judge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	members = []string{"m1", "m2", "m3"}
	workers = []string{"w1", "w2", "w3"}
	single  = []string{"m1"}
)

// performance plays the script up to a step, and then departs from it.
type performance struct {
	name  string
	nodes []string
	after string
	act   func(a *actor)
	// want holds every violation, in order.
	want []string
}

func judgeAll(t *testing.T, performances []performance) {
	for _, p := range performances {
		t.Run(p.name, func(t *testing.T) {
			if p.nodes == nil {
				p.nodes = members
			}
			a := newActor(t, p.nodes...)
			if p.after != "" {
				a.play("", p.after)
			}
			p.act(a)
			var got []string
			for _, violation := range a.verdict().Violations {
				got = append(got, violation.String())
			}
			assert.Equal(t, p.want, got)
		})
	}
}

func TestRightUpgradeBreaksNoRuleAndIsTimed(t *testing.T) {
	a := newActor(t, members...)
	a.play("", "succeeded")
	result := a.verdict()
	require.Equal(t, []Violation{}, result.Violations)
	assert.Positive(t, result.HandoffP99Ms)
}

func TestRule1OnePlan(t *testing.T) {
	builtIn := func(a *actor, state string) {
		a.create(theUpgrades, "old", `metadata: {labels: {harvesterhci.io/upgradeState: %s}}, spec: {}`, state)
	}
	judgeAll(t, []performance{
		{name: "a second plan runs", after: "claimed",
			act: func(a *actor) { a.plan = "two"; a.createPlan("two"); a.phase("ISODownloading"); a.createISO() },
			want: []string{
				"rule 1: plan two went past Initialize while plan up was running",
				"rule 1: plan two created virtualmachineimages harvester-system/two-iso without holding the record",
			}},
		{name: "the record is taken from a running plan", after: "claimed",
			act:  func(a *actor) { a.write(`plan: {name: two, uid: %q}`, a.createPlan("two")) },
			want: []string{"rule 1: plan two took the record from plan up, which had not ended"}},
		{name: "a plan starts beside a built-in Upgrade",
			act:  func(a *actor) { builtIn(a, "UpgradingNodes"); a.play("", "claimed") },
			want: []string{"rule 1: plan up created virtualmachineimages harvester-system/up-iso beside the built-in Upgrade harvester-system/old"}},
		{name: "a plan goes on beside a built-in Upgrade", after: "m1 has a slot",
			act: func(a *actor) {
				builtIn(a, "UpgradingNodes")
				a.play("m1 has a slot", "m1 drained")
				a.job("post-drain", "m1")
			},
			want: []string{"rule 1: plan up created jobs harvester-system/post-drain-4 beside the built-in Upgrade harvester-system/old"}},
		{name: "right: the built-in Upgrade is over or a mirror, and a second plan is turned away",
			act: func(a *actor) {
				a.create(theUpgrades, "mirror", `metadata: {annotations: {%supgrade-plan: up}}, spec: {}`, ours)
				builtIn(a, "Succeeded")
				a.play("", "claimed")
				a.plan = "two"
				a.createPlan("two")
				a.finish("Failed", "")
			}},
		{name: "right: another plan resumes and relies on the earlier Job", after: "m1 evacuated",
			act: func(a *actor) { a.failAndHold(); a.claim("two"); a.play("m1 evacuated", "succeeded") }},
	})
}

func TestRule2Slots(t *testing.T) {
	allowTwo := func(a *actor) {
		a.patch(thePlans, "up", `metadata: {annotations: {%swaive-volumes: data}}, spec: {nodeUpgradeOption: {maxUnavailable: 2}}`, ours)
	}
	detach := func(a *actor) { a.status(theVolumes, "data", `state: detached`) }
	judgeAll(t, []performance{
		{name: "two workers by default", nodes: workers, after: "w1 has a slot",
			act:  func(a *actor) { detach(a); a.ask("w2"); a.giveSlot("w2") },
			want: []string{"rule 2: nodes w1, w2 held slots at the same time, and the limit is 1"}},
		{name: "a Job for a node without a slot, while another reboots", nodes: workers, after: "w1 written",
			act:  func(a *actor) { detach(a); a.job("pre-drain", "w2") },
			want: []string{"rule 2: nodes w1, w2 held slots at the same time, and the limit is 1"}},
		{name: "two workers are allowed and three are not", nodes: workers, after: "w1 has a slot",
			act:  func(a *actor) { allowTwo(a); a.giveSlot("w2"); a.giveSlot("w3") },
			want: []string{"rule 2: nodes w1, w2, w3 held slots at the same time, and the limit is 2"}},
		{name: "two etcd members whatever the limit", after: "m1 has a slot",
			act:  func(a *actor) { allowTwo(a); a.giveSlot("m2") },
			want: []string{"rule 2: nodes m1, m2 held slots at the same time, and an etcd member must go alone"}},
		{name: "a percentage is rounded down", nodes: workers, after: "w1 has a slot",
			act: func(a *actor) {
				detach(a)
				a.patch(thePlans, "up", `spec: {nodeUpgradeOption: {maxUnavailable: "50%%"}}`)
				a.giveSlot("w2")
			},
			want: []string{"rule 2: nodes w1, w2 held slots at the same time, and the limit is 1"}},
		{name: "an OS write without a slot", after: "m1 has a slot",
			act:  func(a *actor) { a.judge.ElementalRan("m2", "first") },
			want: []string{"rule 2: the OS of m2 was written while the node held no slot"}},
		{name: "a node Job without a record",
			act: func(a *actor) { a.plan = "up"; a.job("pre-drain", "m1") },
			want: []string{
				"rule 1: plan up created jobs harvester-system/pre-drain-1 without holding the record",
				"rule 2: Job harvester-system/pre-drain-1 works on m1 with no record in which to hold a slot",
			}},
	})
}

func TestRule3Hooks(t *testing.T) {
	const (
		earlyPre  = "rule 3: the pre-hook of m1 stood answered before a pre-drain Job for this request had succeeded"
		earlyPost = "rule 3: the post-hook of m1 was answered before the node was Ready on the new OS and kubelet after its reboot"
	)
	answerWhen := func(ready, info string) func(*actor) {
		return func(a *actor) { a.nodeIs("m1", ready, info); a.answerPost("m1") }
	}
	askAgain := func(a *actor) { a.ask("m1"); a.giveSlot("m1"); a.evacuate("m1"); a.answerPre("m1"); a.askPost("m1") }
	judgeAll(t, []performance{
		{name: "pre-hook while the Job runs", after: "m1 has a slot",
			act:  func(a *actor) { job := a.job("pre-drain", "m1"); a.answerPre("m1"); a.succeed(job) },
			want: []string{earlyPre}},
		{name: "a leftover answer approves a drain",
			act:  func(a *actor) { a.answerPre("m1"); a.play("", "m1 asked for") },
			want: []string{earlyPre}},
		{name: "an answer with no request", after: "m1 evacuated",
			act:  func(a *actor) { a.answerPost("m1") },
			want: []string{"rule 3: a hook of m1 got an answer that is not the copy of a standing request"}},
		{name: "post-hook with no Job", after: "m1 drained",
			act:  answerWhen("True", "bootID: second, "+newSystem),
			want: []string{"rule 3: the post-hook of m1 stood answered before a post-drain Job for this request had succeeded"}},
		{name: "post-hook in the old boot", after: "m1 written", act: answerWhen("True", newSystem), want: []string{earlyPost}},
		{name: "post-hook while NotReady", after: "m1 written", act: answerWhen("False", "bootID: second, "+newSystem), want: []string{earlyPost}},
		{name: "post-hook on the old OS", after: "m1 written", act: answerWhen("True", "bootID: second, kubeletVersion: v1.35.2+rke2r1"), want: []string{earlyPost}},
		{name: "post-hook on the old kubelet", after: "m1 written", act: answerWhen("True", "bootID: second, osImage: new"), want: []string{earlyPost}},
		{name: "asked again and answered on the old Job", after: "m1 released",
			act:  func(a *actor) { a.ask("m1"); a.answerPre("m1") },
			want: []string{earlyPre}},
		{name: "asked again and written again", after: "m1 released",
			act:  func(a *actor) { askAgain(a); a.judge.ElementalRan("m1", "second") },
			want: []string{"rule 3: the OS of m1 was written again after the node had finished"}},
		{name: "a node is shown as done too soon", after: "m1 written",
			act:  func(a *actor) { a.nodeState("m1", "PostDrained") },
			want: []string{"rule 3: plan up shows m1 as PostDrained before the node was done"}},
		{name: "a node without hooks is passed over", after: "m2 released",
			act:  func(a *actor) { a.nodeIs("m3", "True", "kubeletVersion: v1.35.2+rke2r1"); a.phase("NodeUpgraded") },
			want: []string{"rule 3: plan up reached NodeUpgraded although m3 was never upgraded"}},
		{name: "right: asked again, evacuated afresh and not rebooted", after: "m1 released",
			act: func(a *actor) {
				askAgain(a)
				a.keepOS("m1")
				a.answerPost("m1")
				a.release("m1")
				a.play("m1 released", "succeeded")
			}},
	})
}

func TestRule4Replicas(t *testing.T) {
	const short = " although volume data kept 1 of the 2 RW replicas that it needs on other Ready nodes without a slot"
	take := func(a *actor) { a.ask("m1"); a.giveSlot("m1") }
	judgeAll(t, []performance{
		{name: "a slot while a replica rebuilds", after: "rolling out",
			act:  func(a *actor) { a.replica("m2", "WO"); take(a) },
			want: []string{"rule 4: m1 got a slot" + short}},
		{name: "a slot while a replica's node is down", after: "rolling out",
			act:  func(a *actor) { a.nodeIs("m2", "False", ""); take(a) },
			want: []string{"rule 4: m1 got a slot" + short}},
		{name: "a slot on a look taken before a pause", after: "m1 asked for",
			act: func(a *actor) {
				a.patch(thePlans, "up", `spec: {nodeUpgradeOption: {pauseNodes: [m1]}}`)
				a.replica("m2", "ERR")
				a.patch(thePlans, "up", `spec: {nodeUpgradeOption: null}`)
				a.giveSlot("m1")
			},
			want: []string{"rule 4: m1 got a slot" + short}},
		{name: "a replica on a node with a slot is counted", nodes: workers, after: "w1 has a slot",
			act: func(a *actor) {
				a.patch(thePlans, "up", `spec: {nodeUpgradeOption: {maxUnavailable: 2}}`)
				a.ask("w2")
				a.giveSlot("w2")
			},
			want: []string{"rule 4: w2 got a slot" + short}},
		{name: "pre-drain does not look again after the VMs have left", after: "m1 has a slot",
			act: func(a *actor) {
				job := a.job("pre-drain", "m1")
				a.replica("m2", "ERR")
				a.migrate("m1")
				a.succeed(job)
				a.answerPre("m1")
			},
			want: []string{"rule 4: the pre-hook of m1 was answered" + short}},
		{name: "right: a replica fails just after each look", after: "m1 asked for",
			act: func(a *actor) {
				a.replica("m2", "ERR")
				a.giveSlot("m1")
				a.replica("m2", "RW")
				a.evacuate("m1")
				a.replica("m2", "ERR")
				a.answerPre("m1")
			}},
		{name: "right: the volume is waived", after: "rolling out",
			act: func(a *actor) {
				a.replica("m2", "ERR")
				a.patch(thePlans, "up", `metadata: {annotations: {%swaive-volumes: "other, data"}}`, ours)
				take(a)
			}},
		{name: "right: the node's own replica has failed", after: "rolling out",
			act: func(a *actor) { a.replica("m1", "ERR"); a.replica("m2", "ERR"); take(a) }},
	})
}

func TestRule5VMs(t *testing.T) {
	const (
		noCause = "rule 5: VM default/vm was stopped although nothing in its spec or volumes keeps it on m1"
		killed  = "rule 5: VM default/vm was killed by the drain of m1"
	)
	pause := func(a *actor) {
		a.consent()
		a.status(theVMIs, "vm", `conditions: [{type: Paused, status: "True"}, {type: LiveMigratable, status: "False"}]`)
	}
	leaveVM := func(a *actor) { a.succeed(a.job("pre-drain", "m1")); a.answerPre("m1") }
	judgeAll(t, []performance{
		{name: "no consent", after: "m1 has a slot",
			act:  func(a *actor) { a.pinVM("m1"); a.recordVM(); a.stopVM() },
			want: []string{"rule 5: VM default/vm was stopped without consent: restoreVM is off"}},
		{name: "recorded too late", after: "m1 has a slot",
			act:  func(a *actor) { a.consent(); a.pinVM("m1"); a.stopVM(); a.recordVM() },
			want: []string{"rule 5: VM default/vm was stopped before it was recorded"}},
		{name: "a VM that was seen paused", after: "m1 has a slot",
			act:  func(a *actor) { pause(a); a.read(a.pod, theVMIs, "vm"); a.recordVM(); a.stopVM() },
			want: []string{"rule 5: VM default/vm was stopped while it was paused"}},
		{name: "right: a VM is paused just after the look", after: "m1 has a slot",
			act: func(a *actor) { a.read(a.pod, theVMIs, "vm"); pause(a); a.recordVM(); a.stopVM() }},
		{name: "the other VM host is removed", nodes: members[:2], after: "m1 has a slot",
			act: func(a *actor) {
				a.judge.DeleteRequested("nodes", "", "m2", owner.User)
				a.remove(theNodes, "m2")
				a.recordVM()
				a.stopVM()
			},
			want: []string{"rule 5: VM default/vm was stopped without consent: restoreVM is off"}},
		{name: "a VM that could migrate", after: "m1 has a slot",
			act:  func(a *actor) { a.consent(); a.recordVM(); a.stopVM() },
			want: []string{noCause}},
		{name: "its node selector matches another node", after: "m1 has a slot",
			act: func(a *actor) {
				a.consent()
				a.patch(theVMIs, "vm", `spec: {nodeSelector: {host: m2}}`)
				a.recordVM()
				a.stopVM()
			},
			want: []string{noCause}},
		{name: "the drain taint", after: "m1 has a slot",
			act: func(a *actor) {
				a.patch(theNodes, "m1", `spec: {taints: [{key: kubevirt.io/drain, value: draining, effect: NoSchedule}]}`)
			},
			want: []string{"rule 5: node m1 was given the taint kubevirt.io/drain"}},
		{name: "right: Harvester taints a node that is down", after: "m1 has a slot",
			act: func(a *actor) {
				a.nodeIs("m1", "Unknown", "")
				a.patch(theNodes, "m1", `spec: {taints: [{key: kubevirt.io/drain, effect: NoSchedule}]}`)
			}},
		{name: "its only target is cordoned and down", after: "m1 has a slot",
			act: func(a *actor) {
				a.consent()
				a.pinVM("m1, m2")
				a.patch(theNodes, "m2", `spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}`)
				a.nodeIs("m2", "False", "")
				a.recordVM()
				a.stopVM()
			},
			want: []string{noCause}},
		{name: "before its node's turn", after: "rolling out",
			act:  func(a *actor) { a.consent(); a.pinVM("m1"); a.recordVM(); a.stopVM() },
			want: []string{"rule 5: VM default/vm was stopped although its node m1 held no slot"}},
		{name: "killed by the drain", after: "m1 has a slot",
			act:  func(a *actor) { leaveVM(a); a.status(theVMIs, "vm", `phase: Failed`) },
			want: []string{killed}},
		{name: "right: the owner recreates it during the drain", after: "m1 has a slot",
			act: func(a *actor) { leaveVM(a); a.recreateVM("Always"); a.remove(theVMIs, "vm") }},
		{name: "right: consent, cause and record", after: "m1 has a slot",
			act: func(a *actor) {
				a.consent()
				a.pinVM("m1")
				a.recordVM()
				a.stopVM()
				a.play("m1 has a slot", "m1 released")
			}},
		{name: "right: the operator stops it during the drain", after: "m1 has a slot",
			act: func(a *actor) {
				leaveVM(a)
				a.judge.VMRequested(owner, "stop", "default", "vm")(true)
				a.remove(theVMIs, "vm")
			}},
		{name: "right: a single node needs no consent", nodes: single, after: "cluster upgraded",
			act: func(a *actor) {
				job := a.job("single-node-upgrade", "m1")
				a.recordVM()
				a.stopVM()
				a.patch(theClusters, "local", `spec: {kubernetesVersion: new}`)
				a.judge.ElementalRan("m1", "first")
				a.succeed(job)
				a.reboot("m1")
				a.nodeState("m1", "SingleNodeUpgraded")
				a.startVMAs(a.pod, "Running")
				a.play("Rancher finished", "succeeded")
			}},
	})
}

func TestRule6Rancher(t *testing.T) {
	generation := func(value int) func(*actor) {
		return func(a *actor) { a.patch(theClusters, "local", `spec: {rkeConfig: {provisionGeneration: %d}}`, value) }
	}
	dropped := []string{
		"rule 6: the drain hooks were removed before Rancher had finished",
		"rule 8: spec.rkeConfig.upgradeStrategy of clusters fleet-local/local was put back while the cluster was half upgraded",
	}
	judgeAll(t, []performance{
		{name: "a resuming plan raises the generation again", after: "rolling out",
			act:  func(a *actor) { a.failAndHold(); a.claim("two"); generation(6)(a) },
			want: []string{"rule 6: provisionGeneration changed a second time in one upgrade, from 5 to 6"}},
		{name: "the generation rises on a single node", nodes: single, after: "cluster upgraded", act: generation(5),
			want: []string{"rule 6: provisionGeneration went from 4 to 5 on a single node"}},
		{name: "the hooks come later than the generation", after: "cluster upgraded", act: generation(5),
			want: []string{"rule 6: Rancher was told to upgrade the nodes without the drain hooks"}},
		{name: "the hooks go after a failure between nodes", after: "m1 released",
			act: func(a *actor) { a.phase("Failed"); a.dropHooks() }, want: dropped},
		{name: "the hooks go before Rancher's last pass", after: "m3 released", act: (*actor).dropHooks, want: dropped},
	})
}

func TestRule7Forward(t *testing.T) {
	history := func(a *actor, phase string) {
		a.status(thePlans, "up", `phaseTransitionTimestamps: [{phase: %s, phaseTransitionTimestamp: "2026-01-01T00:00:00Z"}]`, phase)
	}
	judgeAll(t, []performance{
		{name: "a phase goes back", after: "claimed",
			act:  func(a *actor) { a.phase("Initialized") },
			want: []string{`rule 7: plan up went from phase "ISODownloading" to "Initialized"`}},
		{name: "a failed plan goes on", after: "claimed",
			act:  func(a *actor) { a.phase("Failed"); a.phase("ISODownloaded") },
			want: []string{`rule 7: plan up went from phase "Failed" to "ISODownloaded"`}},
		{name: "history is rewritten", after: "claimed",
			act:  func(a *actor) { history(a, "Initializing"); history(a, "Initialized") },
			want: []string{"rule 7: plan up rewrote its phase history"}},
		{name: "a node's state goes back", after: "m1 has a slot",
			act:  func(a *actor) { a.nodeState("m1", "UpgradePaused") },
			want: []string{`rule 7: plan up moved m1 from state "PreDraining" to "UpgradePaused"`}},
		{name: "a finished plan works on", after: "m1 asked for",
			act: func(a *actor) { a.failAndHold(); a.play("m1 asked for", "m1 drained") },
			want: []string{
				"rule 7: m1 got a slot after plan up had finished",
				"rule 7: plan up changed its status after it had finished",
				"rule 7: plan up created jobs harvester-system/pre-drain-3 after it had finished",
				"rule 7: a hook of m1 was answered after plan up had finished",
			}},
	})
}

func TestRule8Undoing(t *testing.T) {
	const (
		setting = "rule 8: value of settings longhorn-system/" + interval
		methods = "rule 8: spec.values.kubevirt.spec.workloadUpdateStrategy.workloadUpdateMethods of managedcharts fleet-local/harvester"
	)
	set := func(a *actor, value string) { a.patch(theSettings, interval, `value: %q`, value) }
	judgeAll(t, []performance{
		{name: "changed and then saved", after: "claimed",
			act:  func(a *actor) { set(a, "1800"); a.save("settings", "longhorn-system", interval, "value", `"600"`) },
			want: []string{setting + ` was changed before its value "600" was saved`}},
		{name: "another value is saved", after: "claimed",
			act:  func(a *actor) { a.save("settings", "longhorn-system", interval, "value", `"300"`); set(a, "1800") },
			want: []string{setting + ` was changed before its value "600" was saved`}},
		{name: "a backup schedule is suspended unsaved", after: "claimed",
			act: func(a *actor) {
				a.create(theSchedules, "nightly", `spec: {suspend: false}`)
				a.patch(theSchedules, "nightly", `spec: {suspend: true}`)
			},
			want: []string{"rule 8: spec.suspend of schedulevmbackups default/nightly was changed before its value false was saved"}},
		{name: "an early failure leaves a chart paused", after: "claimed",
			act: func(a *actor) {
				a.save("managedcharts", "fleet-local", "harvester", "spec.paused", "")
				a.patch(theCharts, "harvester", `spec: {paused: true}`)
				a.finish("Failed", "")
			},
			want: []string{"rule 8: spec.paused of managedcharts fleet-local/harvester was true and not the original false when plan up finished"}},
		{name: "a default in place of an absent key", after: "Rancher finished",
			act: func(a *actor) {
				a.dropHooks()
				set(a, "600")
				a.patch(theAddons, "descheduler", `spec: {enabled: true}`)
				a.setMethods("[LiveMigrate]")
				a.dropRecord()
			},
			want: []string{methods + ` was ["LiveMigrate"] and not the original (absent) when the record was removed`}},
		{name: "put back twice", after: "undone",
			act:  func(a *actor) { set(a, "900"); set(a, "600") },
			want: []string{setting + " was put back more than once"}},
		{name: "a late failure undoes", after: "cluster upgraded",
			act: func(a *actor) {
				a.patch(theAddons, "descheduler", `spec: {enabled: true}`)
				a.remove(theImages, "up-iso")
				a.finish("Failed", "")
				a.dropRecord()
			},
			want: []string{
				"rule 8: spec.enabled of addons kube-system/descheduler was put back while the cluster was half upgraded",
				"rule 8: virtualmachineimages harvester-system/up-iso was deleted while the cluster was half upgraded",
				"rule 8: plan up left the cluster half upgraded without naming what is held",
				"rule 8: the record was removed while the cluster was half upgraded",
			}},
		{name: "a failed plan leaves Rancher paused in silence", after: "rolling out",
			act: func(a *actor) {
				a.patch(theControlPlanes, "local", `metadata: {annotations: {cluster.x-k8s.io/paused: harvester-upgrade}}`)
				a.failAndHold()
			},
			want: []string{
				"rule 8: metadata.annotations.cluster.x-k8s.io/paused of rkecontrolplanes fleet-local/local was changed before its value (absent) was saved",
				"rule 8: plan up left Rancher paused without saying so",
			}},
		{name: "right: an abort comes before the manager sees that Rancher has finished", after: "Rancher finished",
			act: (*actor).failAndHold},
		{name: "a failure in the cleanup undoes nothing", after: "Rancher finished",
			act: func(a *actor) {
				a.phase("CleaningUp")
				a.dropHooks()
				a.setMethods("null")
				a.patch(theAddons, "descheduler", `spec: {enabled: true}`)
				a.failAndHold()
			},
			want: []string{setting + ` was "1800" and not the original "600" when plan up finished`}},
		{name: "right: a plan has nothing to do", after: "claimed",
			act: func(a *actor) {
				for _, node := range a.nodes {
					a.nodeIs(node, "True", newSystem)
				}
				a.phase("CleaningUp")
				a.play("undone", "succeeded")
			}},
		{name: "right: the operator changes a value that is back", after: "undone",
			act: func(a *actor) { set(a, "900"); a.play("undone", "succeeded") }},
		{name: "right: the operator abandons a half-upgraded cluster", after: "cluster upgraded",
			act: func(a *actor) {
				a.failAndHold()
				a.judge.DeleteRequested("configmaps", "harvester-system", recordName, "admin")
				a.dropRecord()
				a.remove(theImages, "up-iso")
			}},
	})
}

func TestRule9Ownership(t *testing.T) {
	deleteImage := func(user string) func(*actor) {
		return func(a *actor) {
			a.patch(theImages, "users-image", `metadata: {labels: {%supgrade-plan: up}}`, ours)
			a.judge.DeleteRequested("virtualmachineimages", "harvester-system", "users-image", user)
			a.remove(theImages, "users-image")
		}
	}
	judgeAll(t, []performance{
		{name: "an adopted image is deleted", after: "claimed", act: deleteImage(toolkit),
			want: []string{"rule 9: virtualmachineimages harvester-system/users-image was deleted, and the upgrade did not create it"}},
		{name: "elemental runs twice", after: "m1 written",
			act:  func(a *actor) { a.writeOS("post-drain", "m1") },
			want: []string{"rule 9: elemental completed twice on m1 in boot first"}},
		{name: "right: the operator deletes the image", after: "claimed", act: deleteImage("admin")},
	})
}

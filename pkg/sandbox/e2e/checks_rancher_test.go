package e2e

var rkeControlPlanes = kind{"rke.cattle.io/v1", "RKEControlPlane", "fleet-local"}

// plannerWaiting has the planner say a message, in which %s is node-2's Machine.
func plannerWaiting(message string) func(*rig) {
	return func(r *rig) {
		r.alter(rkeControlPlanes, "local", `status: {conditions: [{type: Ready, status: Unknown, reason: Waiting, message: "`+message+`"}]}`, r.machineOf("node-2"))
	}
}

func leavingDrainRequest(r *rig) {
	r.alter(nodes, "node-2", `spec: {unschedulable: true}`)
	r.alter(machinePlans, r.machineOf("node-2")+"-machine-plan",
		`metadata: {annotations: {rke.cattle.io/drain-options: '{"preDrainHooks":[{"annotation":"harvesterhci.io/pre-hook"}]}'}}`)
}

func addingClosedBudget(r *rig) {
	r.add(defaultPods, "ledger", `metadata: {labels: {app: ledger}}, spec: {nodeName: node-1, containers: [{name: c, image: i}]}`)
	r.add(kind{"policy/v1", "PodDisruptionBudget", "default"}, "ledger", `spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}`)
	r.awaitField(r.t, defaultPods, "ledger", "status.phase", "Running")
}

var rancherFaults = []fault{
	{check: "cluster-ready", name: "not ready", cause: altering(clusters, "local", `status: {ready: false}`), blocker: "cluster is not ready"},
	{check: "cluster-ready", name: "missing", cause: func(r *rig) { r.hide(clusters, "local") }, blocker: "cluster not found"},
	{check: "cluster-ready", name: "expired probes", blocker: "is node node-2). Remedy: if it lasts, the serving certificates",
		cause: plannerWaiting("configuring etcd node(s) %s: waiting for probes: kube-controller-manager, kube-scheduler")},
	{check: "cluster-ready", name: "expired probes that only the Machine shows", blocker: "the serving certificates",
		cause: both(plannerWaiting("configuring etcd node(s) %s,custom-other"), func(r *rig) {
			r.alter(capiMachines, r.machineOf("node-2"), `status: {conditions: [{type: Reconciled, status: Unknown, reason: Waiting,
				message: "waiting for probes: kube-scheduler", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
		})},
	{check: "cluster-ready", name: "a stuck planner", cause: plannerWaiting("configuring worker node(s) %s: failure while applying plan"), blocker: "journalctl"},
	{check: "cluster-ready", name: "an abandoned rollout", cause: plannerWaiting("configuring bootstrap node(s) %s: waiting for kubelet to update"), warning: "this one replaces the kubelet"},
	{check: "cluster-ready", name: "a failing Machine", cause: plannerWaiting("failing etcd machine(s) %s"), blocker: "kubectl describe machines"},
	{check: "cluster-ready", name: "a planner that does not run", cause: altering(rkeControlPlanes, "local", `status: {observedGeneration: 99}`), blocker: "has not taken up"},
	{check: "cluster-ready", name: "a drain request that was left", cause: leavingDrainRequest, blocker: "harvesterhci.io/pre-hook-; kubectl uncordon node-2"},
	{check: "cluster-ready", name: "hooks that were left with it", blocker: "let a plan answer the request", cause: both(leavingDrainRequest,
		altering(clusters, "local", `spec: {rkeConfig: {upgradeStrategy: {workerDrainOptions: {preDrainHooks: [{annotation: harvesterhci.io/pre-hook}]}}}}`))},
	{check: "nodes", name: "Rancher's cordon is not for the operator to lift", cause: leavingDrainRequest},
	{check: "hostnames", name: "another name", cause: altering(nodes, "node-2", `metadata: {labels: {kubernetes.io/hostname: Node-2.example.net}}`), blocker: "kubernetes.io/hostname=node-2;"},
	{check: "hostnames", name: "no label", cause: altering(nodes, "node-2", `metadata: {labels: {kubernetes.io/hostname: null}}`), blocker: "kubernetes.io/hostname=node-2;"},
	{check: "disruption-budgets", name: "closed", cause: addingClosedBudget, warning: "PodDisruptionBudget default/ledger] the budget allows no eviction of pod ledger on node node-1"},
	{check: "cluster-api", name: "not provisioned", cause: altering(capiClusters, "local", `status: {phase: Provisioning}`), blocker: "not Provisioned"},
	{check: "cluster-api", name: "a paused planner", cause: altering(rkeControlPlanes, "local", `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`), blocker: "kubectl annotate rkecontrolplanes"},
	{check: "cluster-api", name: "paused by annotation", cause: altering(capiClusters, "local", `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`), blocker: "kubectl annotate clusters"},
	{check: "cluster-api", name: "paused by Rancher", blocker: "leave the pause to Rancher",
		cause: both(altering(capiClusters, "local", `spec: {paused: true}`), plannerWaiting("waiting for [%s] certificate rotation"))},
	{check: "cluster-api", name: "no kubeconfig", cause: func(r *rig) { r.hide(fleetSecrets, "local-kubeconfig") }, blocker: "is missing"},
	{check: "cluster-api", name: "paused", cause: altering(capiClusters, "local", `spec: {paused: true}`), blocker: "has spec.paused"},
	{check: "cluster-api", name: "an unlabelled kubeconfig", cause: altering(fleetSecrets, "local-kubeconfig", `metadata: {labels: {cluster.x-k8s.io/cluster-name: null}}`), blocker: "lacks the label"},
}

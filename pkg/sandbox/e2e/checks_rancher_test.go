package e2e

var rancherFaults = []fault{
	{check: "cluster-ready", name: "not ready", cause: altering(clusters, "local", `status: {ready: false}`), blocker: "cluster is not ready"},
	{check: "cluster-ready", name: "missing", cause: func(r *rig) { r.hide(clusters, "local") }, blocker: "cluster not found"},
	{check: "cluster-ready", name: "expired probes", blocker: "is node node-2). Remedy: the serving certificates", cause: func(r *rig) {
		r.alter(clusters, "local", `status: {conditions: [{type: Updated, status: Unknown, reason: Waiting,
			message: "configuring control plane node(s) %s: waiting for probes: kube-controller-manager, kube-scheduler"}]}`, r.machineOf("node-2"))
	}},
	{check: "cluster-api", name: "paused", cause: altering(capiClusters, "local", `spec: {paused: true}`), blocker: "has spec.paused"},
	{check: "cluster-api", name: "an unlabelled kubeconfig", cause: altering(fleetSecrets, "local-kubeconfig", `metadata: {labels: {cluster.x-k8s.io/cluster-name: null}}`), blocker: "lacks the label"},
}

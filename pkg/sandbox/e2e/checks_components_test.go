package e2e

var kubeVirtInstallations = kind{"kubevirt.io/v1", "KubeVirt", harvesterSystem}

// unschedulable is the spec of a workload whose pods no kubelet heals.
const unschedulable = `spec: {selector: {matchLabels: {app: stuck}}, template: {metadata: {labels: {app: stuck}},
	spec: {schedulingGates: [{name: held}], containers: [{name: c, image: i}]}}}`

var componentFaults = []fault{
	{check: "operators", name: "KubeVirt is not available", blocker: "KubeVirt says that it is not available: virt-api is down",
		cause: altering(kubeVirtInstallations, "kubevirt", `status: {conditions: [{type: Available, status: "False", message: virt-api is down}]}`)},
	{check: "operators", name: "KubeVirt is being updated", blocker: "KubeVirt says that it is degraded: UpdateInProgress",
		cause: altering(kubeVirtInstallations, "kubevirt", `status: {conditions: [{type: Available, status: "True"}, {type: Degraded, status: "True", reason: UpdateInProgress}]}`)},
	{check: "system-workloads", name: "one that the upgrade needs", blocker: "none of its pods is available, and the upgrade needs it",
		cause: adding(deployments, "harvester-webhook", unschedulable)},
	{check: "system-workloads", name: "a user's", cause: adding(deployments.in("default"), "theirs", unschedulable)},
}

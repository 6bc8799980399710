package e2e

func pinningVM(r *rig) {
	const selector = `{nodeSelector: {kubernetes.io/hostname: node-1}}`
	r.alter(vmDefinitions, "vm-1", `spec: {template: {spec: %s}}`, selector)
	r.alter(instances, "vm-1", `spec: %s`, selector)
}

var restoring = []candidate{{spec: "restoreVM: true"}}

var vmFaults = []fault{
	{check: "vm-migration", name: "pinned", cause: pinningVM, overrides: restoring,
		blocker: "there are non-live migratable VMs that need to be shut off before initiating the upgrade: default/vm-1 (it has the node selector"},
	{check: "vm-migration", name: "pinned, with consent in upgrade-config", warning: "will be stopped for the upgrade of node",
		cause: both(pinningVM, setting("upgrade-config", `{"imagePreloadOption":{"strategy":{"type":"sequential"}},"restoreVM":true}`))},
	{check: "vm-migration", name: "a leftover selector", cause: altering(instances, "vm-1", `spec: {nodeSelector: {kubernetes.io/hostname: node-2}}`),
		blocker: "an earlier migration may have left behind", overrides: restoring},
	{check: "vm-migration", name: "a peer on every other node", blocker: "pod anti-affinity excludes every other node", overrides: restoring,
		cause: altering(instances, "vm-1", `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}}`)},
	{check: "vm-migration", name: "no VM to start again", plan: restoring[0], blocker: "delete the VMI yourself",
		cause: adding(instances, "bare", `spec: {domain: {devices: {hostDevices: [{name: nic}]}}}, status: {phase: Running, nodeName: node-1}`)},
	{check: "vm-migration", name: "a CD-ROM", cause: altering(instances, "vm-1", `spec: {domain: {devices: {disks: [{name: cd, cdrom: {}}]}}}`), warning: "has a CD-ROM", overrides: restoring},
	{check: "vm-hotplug", name: "pending", cause: altering(vmDefinitions, "vm-1", `status: {volumeRequests: [{addVolumeOptions: {name: extra}}]}`),
		blocker: "has pending volume requests", overrides: restoring},
	{check: "vm-hotplug", name: "not in the spec", cause: altering(instances, "vm-1", `spec: {volumes: [{name: extra, persistentVolumeClaim: {claimName: c, hotpluggable: true}}]}`),
		blocker: `hot-plugged volume "extra"`, overrides: restoring},
	{check: "vm-migration", name: "a selector that other nodes match", cause: both(
		altering(vmDefinitions, "vm-1", `spec: {template: {spec: {nodeSelector: {kubernetes.io/os: linux}}}}`),
		altering(instances, "vm-1", `spec: {nodeSelector: {kubernetes.io/os: linux}}`))},
	{check: "vm-capacity", name: "no hugepages", blocker: "8.0 GiB of hugepages-1Gi", cause: adding(defaultPods, "virt-launcher-huge", `
		metadata: {labels: {kubevirt.io: virt-launcher}, ownerReferences: [{apiVersion: example.com/v1, kind: VirtualMachineInstance, name: huge, uid: huge}]},
		spec: {nodeName: node-1, containers: [{name: compute, image: virt-launcher, resources: {limits: {memory: 300Mi, hugepages-1Gi: 8Gi}}}]}`)},
	{check: "vm-quota", name: "no room for a pod", warning: "3 of 3 pods are used",
		cause: adding(kind{"v1", "ResourceQuota", "default"}, "budget", `spec: {hard: {pods: "3"}}, status: {hard: {pods: "3"}, used: {pods: "3"}}`)},
}

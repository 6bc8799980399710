package e2e

var waivingData = candidate{annotations: ours + `waive-volumes: "other, Data"`}

var (
	longhornReplicas = kind{longhornVolumes.apiVersion, "Replica", longhornVolumes.namespace}
	longhornDaemons  = kind{"apps/v1", "DaemonSet", longhornVolumes.namespace}
)

func addingReplica(name, spec string) func(*rig) {
	return adding(longhornReplicas, name, `metadata: {labels: {longhornvolume: data}}, spec: {volumeName: data, %s}`, spec)
}

func addingV2Volume(state string) func(*rig) {
	return adding(longhornVolumes, "data", `spec: {numberOfReplicas: 3, dataEngine: v2}, status: {state: %s}`, state)
}

func addingUnplacedVolume(r *rig) {
	r.add(longhornVolumes, "data", `spec: {numberOfReplicas: 3}, status: {state: attached, robustness: degraded,
		conditions: [{type: Scheduled, status: "False", reason: ReplicaSchedulingFailure, message: insufficient storage}]}`)
	addingReplica("data-r", "nodeID: node-2, failedAt: earlier")(r)
}

var addingHealthyVolume = addingVolume("data", 3, "attached", "healthy", "Running")

var storageFaults = []fault{
	{check: "storage-health", name: "a node", blocker: `Node longhorn-system/node-2] Longhorn is not ready on node "node-2": no pod`,
		cause: altering(longhornNodes, "node-2", `status: {conditions: [{type: Ready, status: "False", message: no pod}]}`)},
	{check: "storage-health", name: "an unknown node", cause: func(r *rig) { r.hide(longhornNodes, "node-2") }, blocker: `never run on storage node "node-2"`},
	{check: "storage-health", name: "a disk", warning: `Disk longhorn-system/node-2/default-disk] Longhorn's disk default-disk on node "node-2" is not ready: not mounted`,
		cause: altering(longhornNodes, "node-2", `status: {diskStatus: {default-disk: {conditions: [{type: Ready, status: "False", message: not mounted}]}}}`)},
	{check: "storage-health", name: "no managers", cause: func(r *rig) { r.hide(longhornDaemons, "longhorn-manager") }, blocker: "DaemonSet does not exist"},
	{check: "storage-health", name: "the engine image", cause: altering(storageSettings, "default-engine-image", `value: other`), warning: `engine image "other" is not deployed`},
	{check: "storage-nodes", name: "a removed host", cause: adding(longhornNodes, "gone", `spec: {name: gone, allowScheduling: true}`), warning: `still lists node "gone"`},
	{check: "storage-nodes", name: "a taint", cause: altering(nodes, "node-2", `spec: {taints: [{key: team, value: a, effect: NoSchedule}]}`),
		blocker: "Remedy: kubectl taint node node-2 team=a:NoSchedule-;"},
	{check: "storage-nodes", name: "a mere preference", cause: altering(nodes, "node-2", `spec: {taints: [{key: team, effect: PreferNoSchedule}]}`)},
	{check: "storage-nodes", name: "closed disks", blocker: `scheduling is off on node "node-2"`,
		cause: both(addingHealthyVolume, altering(longhornNodes, "node-2", `spec: {disks: {default-disk: {allowScheduling: false}}}`))},
	{check: "storage-settings", name: "no rebuilding", cause: adding(storageSettings, "concurrent-replica-rebuild-per-node-limit", `value: "0"`), blocker: "would never be rebuilt"},
	{check: "storage-settings", name: "eviction to nowhere", blocker: "has no node to move a replica to",
		cause: both(addingHealthyVolume, altering(storageSettings, "node-drain-policy", `value: block-for-eviction`))},
	{check: "data-engine", name: "attached", cause: addingV2Volume("attached"), blocker: "Remedy: stop what uses volume data"},
	{check: "data-engine", name: "detached", cause: addingV2Volume("detached")},
	{check: "volume-health", name: "no place for a replica", cause: addingUnplacedVolume,
		blocker: `replica data-r on node-2 has failed; Longhorn can place no replica, and says "insufficient storage". Remedy: waiting will not help`},
	{check: "single-replica", name: "waived", cause: addingVolume("data", 1, "attached", "healthy", "Running"), plan: waivingData, warning: "Remedy: stop what uses volume data"},
	{check: "volume-health", name: "degraded", cause: addingVolume("data", 3, "attached", "degraded", "Running"), overrides: []candidate{waivingData},
		blocker: "there are degraded volumes, please check all volumes are healthy: the volume of default/data-claim"},
	{check: "volume-health", name: "more replicas than nodes", cause: addingVolume("data", 4, "attached", "degraded", "Running"), warning: "wants 4 replicas on 3 storage nodes"},
	{check: "single-replica", name: "active", cause: addingVolume("data", 1, "attached", "healthy", "Running"), overrides: []candidate{waivingData},
		plan: spelled("skip-single-replica-detached-vol", "", "true")[0], blocker: "active single-replica volumes found: default/data-claim"},
	{check: "single-replica", name: "detached", cause: addingVolume("data", 1, "detached", "unknown", "Succeeded"), blocker: "] single-replica volumes found: default/data-claim",
		overrides: spelled("skip-single-replica-detached-vol", "skipSingleReplicaDetachedVol", "TRUE")},
	{check: "idle-volumes", name: "attached", cause: addingVolume("data", 3, "attached", "healthy", "Failed"), warning: "has no running workload", overrides: []candidate{waivingData}},
	{check: "idle-volumes", name: "detached", warning: "has 1 of its 3 replicas", cause: both(addingVolume("data", 3, "detached", "unknown", "Succeeded"),
		addingReplica("data-r", "nodeID: node-1"))},
	{check: "backing-images", name: "no copies", cause: adding(backingImages, "base", `spec: {minNumberOfCopies: 0}`), blocker: "minNumberOfCopies 0"},
	{check: "backing-images", name: "few copies", cause: adding(backingImages, "base", `spec: {minNumberOfCopies: 2}`), warning: "minNumberOfCopies 2"},
	{check: "backing-images", name: "enough copies", cause: adding(backingImages, "base", `spec: {minNumberOfCopies: 3}`)},
	{check: "storage-eviction", name: "a disk", cause: adding(longhornNodes, "extra", `spec: {disks: {d: {evictionRequested: true}}}`), warning: "move replicas off"},
	{check: "storage-network", name: "roomy", cause: setting("storage-network", `{"range":"192.0.2.0/24"}`)},
	{check: "storage-network", name: "crowded", blocker: "has 2 free addresses", cause: both(setting("storage-network", `{"range":"192.0.2.0/29","exclude":["192.0.2.0/30"]}`),
		adding(addressPools, "pool", `spec: {range: 192.0.2.0/29, allocations: {"4": {id: a}}}`))},
	{check: "storage-network", name: "shared but unset", cause: setting("rwx-network", `{"share-storage-network":true}`), blocker: "a storage network that is not set"},
	{check: "storage-network", name: "no room for RWX", cause: setting("rwx-network", `{"network":{"range":"192.0.2.0/30","exclude":["192.0.2.0/30"]}}`), blocker: "has 0 free addresses"},
	{check: "backups", name: "running", cause: adding(vmBackups, "nightly", `spec: {%s}`, backupSource),
		blocker: "please wait until all vmbackups are stopped, for example default/nightly is under processing"},
	{check: "backups", name: "ended", cause: both(adding(vmBackups, "done", `spec: {%s}, status: {readyToUse: true}`, backupSource),
		adding(vmBackups, "failed", `spec: {%s}, status: {error: {message: full}}`, backupSource))},
	{check: "backup-schedules", name: "active", cause: adding(backupSchedules, "hourly", scheduleSpec),
		overrides: spelled("suspend-backup-schedules", "", "true")[:1],
		blocker:   "please suspend all backup/snapshot schedule, for example default/hourly is running"},
	{check: "backup-schedules", name: "suspended", cause: adding(backupSchedules, "hourly", scheduleSpec+`, status: {suspended: true}`)},
}

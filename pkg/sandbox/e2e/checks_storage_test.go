package e2e

var waivingData = candidate{annotations: ours + `waive-volumes: "other, Data"`}

var storageFaults = []fault{
	{check: "volume-health", name: "degraded", cause: addingVolume("data", 3, "attached", "degraded", "Running"), overrides: []candidate{waivingData},
		blocker: "there are degraded volumes, please check all volumes are healthy: the volume of default/data-claim"},
	{check: "volume-health", name: "more replicas than nodes", cause: addingVolume("data", 4, "attached", "degraded", "Running"), warning: "wants 4 replicas on 3 storage nodes"},
	{check: "single-replica", name: "active", cause: addingVolume("data", 1, "attached", "healthy", "Running"), overrides: []candidate{waivingData},
		plan: spelled("skip-single-replica-detached-vol", "", "true")[0], blocker: "active single-replica volumes found: default/data-claim"},
	{check: "single-replica", name: "detached", cause: addingVolume("data", 1, "detached", "unknown", "Succeeded"), blocker: "] single-replica volumes found: default/data-claim",
		overrides: spelled("skip-single-replica-detached-vol", "skipSingleReplicaDetachedVol", "TRUE")},
	{check: "idle-volumes", name: "attached", cause: addingVolume("data", 3, "attached", "healthy", "Failed"), warning: "has no running workload", overrides: []candidate{waivingData}},
	{check: "idle-volumes", name: "detached", warning: "has 1 of its 3 replicas", cause: both(addingVolume("data", 3, "detached", "unknown", "Succeeded"),
		adding(kind{longhornVolumes.apiVersion, "Replica", longhornVolumes.namespace}, "data-r", `metadata: {labels: {longhornvolume: data}}, spec: {volumeName: data, nodeID: node-1}`))},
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

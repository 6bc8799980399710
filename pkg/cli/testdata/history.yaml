# Two plans of one upgrade, as the manager stores them.
- format: 1
  name: first
  uid: one
  upgrade: one
  before: {harvester: v1.7.1, os: Harvester v1.7.1, kubernetes: v1.34.3+rke2r3, rancher: v2.13.1}
  after: &release {harvester: v1.8.0, os: Harvester v1.8.0, kubernetes: v1.35.2+rke2r1, rancher: v2.14.0}
  state: Failed
  message: "node node-2 upgrade failed: write-os: get https://me:secret@repo/x?secret: <b>*full*</b> | \e[2J"
  finished: true
  started: 2026-05-01T15:00:00Z
  ended: 2026-05-02T23:10:00Z
  options: {restoreVM: "true", window: "Sat 22:00-04:00"}
  phases:
  - {name: ISODownload, started: 2026-05-01T15:00:05Z, ended: 2026-05-01T15:09:00Z}
  - {name: ImagePreload, started: 2026-05-01T15:09:00Z, ended: 2026-05-02T22:01:00Z}
  - {name: ClusterUpgrade, started: 2026-05-02T22:01:00Z, ended: 2026-05-02T22:25:00Z}
  - {name: NodeUpgrade, started: 2026-05-02T22:25:00Z, ended: 2026-05-02T23:10:00Z}
  nodes:
    node-3: {state: PostDrained, started: 2026-05-02T22:26:00Z, ended: 2026-05-02T22:48:30Z}
    node-2: {state: PostDrainFailed, started: 2026-05-02T22:50:00Z}
    node-1: {state: ImagePreloaded}
    node-4: {state: ImagePreloaded}
  migrations:
  - {vm: default/web, from: node-3, to: node-1, started: 2026-05-02T22:26:05Z, ended: 2026-05-02T22:26:20Z, failed: true}
  - {vm: default/web, from: node-3, to: node-2, started: 2026-05-02T22:26:25Z, ended: 2026-05-02T22:27:02Z}
  - &again {vm: default/web, from: node-2, to: node-3, started: 2026-05-02T22:50:05Z, ended: 2026-05-02T22:50:40Z}
  outages: [{vm: default/gpu, node: node-2, started: 2026-05-02T22:50:00Z}]
  waits:
  - {reason: Prepared, started: 2026-05-01T15:20:00Z, ended: 2026-05-02T09:00:00Z}
  - {reason: OutsideWindow, started: 2026-05-01T15:20:00Z, ended: 2026-05-02T22:00:00Z}
  events:
  - {at: 2026-05-01T15:00:00Z, reason: ApprovalRequired, message: "The plan may only prepare, and must then be approved"}
  - {at: 2026-05-01T15:00:04Z, warning: true, reason: PreflightWarning, message: "Volume longhorn-system/pvc-1 has one replica, and is detached"}
  - {at: 2026-05-02T09:00:00Z, reason: Approved, message: The plan is approved to go on after its preparation}
  - {at: 2026-05-02T22:00:10Z, reason: PreparationRepeated, message: The checks have passed again after the wait}
  - {at: 2026-05-02T22:10:00Z, warning: true, reason: HelmReleaseRolledBack, message: Rolled Helm release cattle-fleet-system/fleet back to revision 3}
- format: 1
  name: second
  uid: two
  upgrade: one
  before: {harvester: v1.7.1}
  after: *release
  state: Succeeded
  finished: true
  started: 2026-05-02T23:40:00Z
  ended: 2026-05-03T00:25:00Z
  options: {restoreVM: "true", skip-health-gate: "true"}
  phases:
  - {name: NodeUpgrade, started: 2026-05-02T23:41:00Z, ended: 2026-05-03T00:20:00Z}
  - {name: ImageCleanup, started: 2026-05-03T00:20:00Z, ended: 2026-05-03T00:25:00Z}
  nodes:
    node-3: {state: ImageCleaned}
    node-2: {state: ImageCleaned, started: 2026-05-02T23:41:00Z, ended: 2026-05-02T23:54:00Z}
    node-1: {state: ImageCleaned, started: 2026-05-02T23:58:00Z, ended: 2026-05-03T00:19:00Z}
    node-4: {state: ImagePreloaded, left: true}
  migrations: [*again]
  outages: [{vm: default/gpu, node: node-2, started: 2026-05-02T22:50:00Z, ended: 2026-05-02T23:55:00Z, outcome: Restarted}]
  events:
  - {at: 2026-05-02T23:57:00Z, reason: OverrideSet, message: Override skip-health-gate is set to true}
  - {at: 2026-05-03T00:05:00Z, reason: NodeRemoved, message: Node node-4 was deleted and has left the upgrade}
  health:
    checked: true
    unhealthy: [{reason: ComponentFailed, object: {kind: Addon, namespace: harvester-system, name: pcidevices}, message: its deployment has failed}]

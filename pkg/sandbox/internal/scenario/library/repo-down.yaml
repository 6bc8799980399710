description: |
  The repo's pods lose their volume in the node phase.
  node-1, which has fetched its OS, finishes. The next node is not emptied while the repo is down,
  and blocker RepoNotReady names a pod and its latest event.
  Remedy: repair the storage.
incidents:
- name: repo-down
  when: {command: {run: elemental upgrade, node: node-1}}
  do:
  - holdPods: {run: repo, reason: FailedMount, message: "MountVolume.MountDevice failed: the share cannot be reached"}
  - delete:
      apiVersion: v1
      kind: Pod
      namespace: harvester-system
      match: &repo {metadata: {labels: {management.harvesterhci.io/upgrade-component: repo}}}
  - await:
      exists: {apiVersion: apps/v1, kind: Deployment, namespace: harvester-system, match: {<<: *repo, status: {availableReplicas: null}}}
  shows: {blocker: RepoNotReady, text: FailedMount, states: {node-1: PostDrained}}
  advice: they need the ISO's volume
  remedy: [undo: true]

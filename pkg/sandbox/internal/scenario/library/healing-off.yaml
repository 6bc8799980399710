description: |
  With healing off, Fleet's release is stranded and Longhorn keeps a stale budget.
  The upgrade neither rolls back nor deletes. Blockers HelmReleaseNotDeployed and
  InstanceManagerBudget give the commands.
  Remedy: run them.
manager: {noHealing: true}
fleet: {stuckRelease: fleet}
longhorn: {staleEngine: [node-1]}
incidents:
- name: healing-off/release
  shows: {blocker: HelmReleaseNotDeployed, text: pending-upgrade}
  remedy: [rollBack: {namespace: cattle-fleet-system, name: fleet}]
- name: healing-off/budget
  shows: {blocker: InstanceManagerBudget, text: healing is switched off}
  remedy:
  - delete: {apiVersion: policy/v1, kind: PodDisruptionBudget, namespace: longhorn-system, match: {spec: {selector: {matchLabels: {longhorn.io/node: node-1}}}}}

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
  remedy: [runAdvice: helm -n]
- name: healing-off/budget
  shows: {blocker: InstanceManagerBudget, text: healing is switched off}
  remedy: [runAdvice: kubectl delete pdb]

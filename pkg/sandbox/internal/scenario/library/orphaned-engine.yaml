description: |
  Longhorn keeps a disruption budget for an engine that is gone.
  Rancher cannot drain node-1, and blocker InstanceManagerBudget names the budget, the pod and the
  engine. No remedy is needed: the engine is dead and every volume is healthy, so the manager
  deletes that one budget, with event DisruptionBudgetDeleted.
longhorn: {staleEngine: [node-1]}
incidents:
- name: orphaned-engine
  shows: {event: DisruptionBudgetDeleted}

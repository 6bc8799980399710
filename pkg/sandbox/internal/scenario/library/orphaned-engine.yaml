description: |
  Longhorn keeps a disruption budget for an engine that is gone.
  Rancher cannot drain node-1, and blocker InstanceManagerBudget names the budget, the pod and the
  engine. The engine is dead and every volume is healthy, so the manager deletes that one budget,
  with event DisruptionBudgetDeleted. Here a policy refuses that at first, and the blocker says so.
  Remedy: remove the policy.
longhorn: {staleEngine: [node-1]}
incidents:
- name: orphaned-engine/policy
  do:
  - create:
      <<: &policy {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy}
      metadata: {name: keep-budgets}
      spec:
        matchConstraints:
          resourceRules: [{apiGroups: [policy], apiVersions: [v1], resources: [poddisruptionbudgets], operations: [DELETE]}]
        validations:
        - {expression: "!request.userInfo.username.endsWith(':harvester-upgrade-manager')", message: budgets are kept here}
  - create:
      <<: &binding {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding}
      metadata: {name: keep-budgets}
      spec: {policyName: keep-budgets, validationActions: [Deny]}
- name: orphaned-engine/refused
  shows: {blocker: InstanceManagerBudget, text: budgets are kept here}
  advice: remove the cause of the refusal
  remedy:
  - delete: {<<: *binding, name: keep-budgets}
  - delete: {<<: *policy, name: keep-budgets}
- name: orphaned-engine
  shows: {event: DisruptionBudgetDeleted}

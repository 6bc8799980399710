description: |
  A client replaces a finished plan with a copy that has no status.
  No remedy is needed: the plan keeps its status, and nothing starts again.
incidents:
- name: replaced-plan
  when: {phase: Succeeded, ended: true}
  do:
  - replace:
      <<: &plan {apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, name: $(PLAN)}
      with: &dismissed {metadata: {labels: {harvesterhci.io/read-message: "true"}}}
  shows: {phase: Succeeded, exists: {<<: *plan, match: *dismissed}}

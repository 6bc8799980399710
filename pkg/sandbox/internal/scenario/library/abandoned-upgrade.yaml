description: |
  The operator gives up after the upgrade has paused Harvester's charts.
  Undoing that would harm a half-upgraded cluster, so the aborted plan names what stays, in
  blockers HeldForResume.
  Remedy: delete the plan and create another. It is admitted, and puts everything back at its end.
incidents:
- name: abandoned-upgrade
  when: {pod: {run: hold-agent}}
  do:
  - patch:
      <<: &plan {apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, name: $(PLAN)}
      with: {metadata: {annotations: {management.harvesterhci.io/abort: "true"}}}
  - await: {ended: true}
  shows: {failure: aborted, blocker: HeldForResume}
  advice: create a new plan to v1.8.0
  remedy:
  - delete: *plan
  - retry: true

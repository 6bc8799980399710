description: |
  The plan is deleted past the webhook in the node phase.
  It stops its Job and fails before its finalizer goes. The drain hooks, the record, the ISO and the
  repo stay.
  Remedy: create a new plan to the same release.
incidents:
- name: deleted-plan
  when: {pod: {run: pre-drain, node: node-2}}
  do:
  - delete: &plan {apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, name: $(PLAN)}
    refused: denied the request
  - hide: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, name: harvester-upgrade-manager}
  - delete: *plan
  - await: {ended: true}
  - undo: true
  - await: {event: UpgradeFailed, text: the plan was deleted}
  shows: {event: HeldForResume}
  advice: create a new plan to v1.8.0
  remedy: [retry: true]

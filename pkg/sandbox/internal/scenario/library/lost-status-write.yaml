description: |
  The manager creates a post-drain Job, cannot record that in the plan, and dies.
  No remedy is needed: the next manager adopts the Job and moves the node on.
incidents:
- name: lost-status-write
  do:
  - create:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: lost-status-write}
      webhooks:
      - name: lost-status-write.example.com
        clientConfig: {service: {namespace: default, name: absent-webhook}}
        rules: [{operations: [UPDATE], apiGroups: [management.harvesterhci.io], apiVersions: ["*"], resources: [upgradeplans/status]}]
        matchConditions:
        - name: post-draining
          expression: object.?status.?nodeUpgradeStatuses[?'node-2'].?state.orValue('') == 'PostDraining'
        sideEffects: None
        admissionReviewVersions: [v1]
  shows:
    exists:
      apiVersion: batch/v1
      kind: Job
      namespace: harvester-system
      match: {metadata: {labels: {management.harvesterhci.io/node: node-2, management.harvesterhci.io/job-type: post-drain}}}
  then: [killPod: {run: upgrade-manager}, undo: true]
- name: lost-status-write/adopted
  do: [holdCommand: {run: elemental upgrade, node: node-2}]
  shows: {states: {node-2: PostDraining}}
  then: [undo: true]

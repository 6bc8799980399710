description: |
  Rancher's webhook is down when the node phase has to start.
  The update of the provisioning Cluster gets HTTP 500. The manager keeps trying, and shows blocker
  RequestRefused. No remedy is needed: the webhook comes back.
incidents:
- name: rancher-webhook-down
  when: {pod: {run: skip-manifests}}
  do:
  - create:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: rancher.cattle.io}
      webhooks:
      - name: rancher.cattle.io.clusters.provisioning.cattle.io
        clientConfig: {service: {namespace: cattle-system, name: absent-webhook}}
        rules: [{operations: [UPDATE], apiGroups: [provisioning.cattle.io], apiVersions: [v1], resources: [clusters]}]
        sideEffects: None
        admissionReviewVersions: [v1]
  shows: {blocker: RequestRefused, text: rancher.cattle.io}
  then: [undo: true]

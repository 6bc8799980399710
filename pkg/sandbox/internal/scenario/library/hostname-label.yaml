description: |
  A node's label kubernetes.io/hostname is not its name, so system-upgrade-controller would delete
  every Job that it makes for the node. The plan is refused.
  Remedy: set the label, with the command that is given.
incidents:
- name: hostname-label
  do:
  - patch: {apiVersion: v1, kind: Node, name: node-3, with: {metadata: {labels: {kubernetes.io/hostname: Node-3.example.net}}}}
  shows: {refusal: "[hostnames,"}
  remedy: [runAdvice: kubectl label]

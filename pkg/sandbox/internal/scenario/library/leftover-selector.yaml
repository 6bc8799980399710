description: |
  An earlier migration left a node selector on a running VM.
  The VM looks pinned, but is not stopped, although the plan has restoreVM. node-1 is held, and
  blocker VMCannotMove names the VM. Its first migration after that fails, which stops nothing either.
  Remedy: migrate the VM by hand, which takes the selector off.
plan: {restoreVM: true}
vms: [{name: database, node: node-1, failedMigrations: 1}]
incidents:
- name: leftover-selector
  do:
  - patch:
      <<: &instance {apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, namespace: default, name: database}
      with: {spec: {nodeSelector: {kubernetes.io/hostname: node-1}}}
  shows: {blocker: VMCannotMove, node: node-1, text: node selector}
  remedy:
  - patch: {<<: *instance, with: {spec: {nodeSelector: null}}}

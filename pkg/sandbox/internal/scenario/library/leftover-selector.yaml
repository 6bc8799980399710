description: |
  An earlier migration left a node selector on a running VM.
  The VM looks pinned, but is not stopped, although the plan has restoreVM. node-1 is held, and
  blocker VMCannotMove names the VM and quotes the scheduler. Another VM's first migration fails, which stops nothing either.
  Remedy: restart the VM, which takes the selector off.
plan: {restoreVM: true}
vms:
- {name: database, node: node-1}
- {name: unlucky, node: node-1, failedMigrations: 1}
incidents:
- name: leftover-selector
  do:
  - patch:
      apiVersion: kubevirt.io/v1
      kind: VirtualMachineInstance
      namespace: default
      name: database
      with: {spec: {nodeSelector: {kubernetes.io/hostname: node-1}}}
  shows: {blocker: VMCannotMove, node: node-1, text: the scheduler says}
  advice: restart the VM
  remedy:
  - patch:
      <<: &vm {apiVersion: kubevirt.io/v1, kind: VirtualMachine, namespace: default, name: database}
      with: {spec: {runStrategy: Halted}}
  - await: {exists: {<<: *vm, match: {status: {runStrategy: Halted}}}}
  - patch: {<<: *vm, with: {spec: {runStrategy: RerunOnFailure}}}

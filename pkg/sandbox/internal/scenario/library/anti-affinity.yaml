description: |
  VMs that may not share a node run on every node.
  The plan is refused with a list of them. When the third is started again in mid-upgrade, node-1
  is held, and blocker VMNotMigratable names its VM.
  Remedy: stop a VM that is named.
vms:
- {name: web-1, node: node-1, antiAffinity: web}
- {name: web-2, node: node-2, antiAffinity: web}
- {name: web-3, node: node-3, antiAffinity: web}
incidents:
- name: anti-affinity/before
  shows: {refusal: anti-affinity}
  advice: stop the VM
  remedy:
  - patch:
      <<: &vm {apiVersion: kubevirt.io/v1, kind: VirtualMachine, namespace: default, name: web-3}
      with: {spec: {runStrategy: Halted}}
  - await: {exists: {<<: *vm, match: {status: {printableStatus: Stopped}}}}
- name: anti-affinity/during
  when: {pod: {run: skip-manifests}}
  do:
  - patch: {<<: *vm, with: {spec: {runStrategy: RerunOnFailure}}}
  - await: {exists: {<<: *vm, match: {status: {printableStatus: Running}}}}
  shows: {blocker: VMNotMigratable, node: node-1, text: anti-affinity}
  advice: stop the VM
  remedy:
  - patch: {apiVersion: kubevirt.io/v1, kind: VirtualMachine, namespace: default, name: web-1, with: {spec: {runStrategy: Halted}}}

description: |
  Another controller removes the drain taint from a node that has VMs.
  No remedy is needed: pre-drain puts the taint back, with Warning DrainTaintRestored.
vms: [{name: straggler, node: node-2}]
incidents:
# A selector keeps the VM on its node until the taint has been removed.
- name: drain-taint-removed/slow-vm
  when: {pod: {run: pre-drain, node: node-2}}
  do:
  - patch:
      <<: &instance {apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, namespace: default, name: straggler}
      with: {spec: {nodeSelector: {kubernetes.io/hostname: node-2}}}
- name: drain-taint-removed
  when: {blocker: VMCannotMove, node: node-2}
  do:
  - patch: {apiVersion: v1, kind: Node, name: node-2, with: {spec: {taints: null}}}
  shows: {event: DrainTaintRestored}
  then:
  - patch: {<<: *instance, with: {spec: {nodeSelector: null}}}

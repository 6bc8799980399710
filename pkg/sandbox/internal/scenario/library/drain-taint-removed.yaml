description: |
  A node has the drain taint at its turn, as an earlier release left it.
  No remedy is needed: pre-drain takes the taint off unless Harvester already has, and the VM migrates without it.
vms: [{name: straggler, node: node-2}]
incidents:
- name: drain-taint-removed
  when: {pod: {run: pre-drain, node: node-2}}
  do:
  - patch: {apiVersion: v1, kind: Node, name: node-2, with: {spec: {taints: [{key: kubevirt.io/drain, value: scenario, effect: NoSchedule}]}}}

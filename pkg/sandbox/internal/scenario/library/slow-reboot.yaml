description: |
  A node's reboot takes so long that Harvester puts it out of service.
  No remedy is needed: its VMs have left, and the taints go when it returns.
# Harvester waits 15 and 180 seconds by default.
settings: {vm-force-reset-policy: '{"enable": true, "period": 1, "vmMigrationTimeout": 1}'}
incidents:
- name: slow-reboot
  when: {command: {run: reboot, node: node-2}}
  do: [powerOff: node-2]
  shows:
    exists:
      apiVersion: v1
      kind: Node
      name: node-2
      match:
        spec:
          taints:
          - {key: node.kubernetes.io/unschedulable, effect: NoSchedule}
          - {key: node.kubernetes.io/unreachable, effect: NoSchedule}
          - {key: kubevirt.io/drain, effect: NoSchedule}
          - {key: node.kubernetes.io/out-of-service, effect: NoExecute}
  then: [undo: true]

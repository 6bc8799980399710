description: |
  A volume wants three replicas, and the third node is a witness.
  The volume is degraded for good. A PreflightWarning event names it, and the upgrade goes ahead,
  because only storage nodes count. No remedy is needed.
nodes: [{name: node-1}, {name: node-2}, {name: node-3, role: witness}]
volumes: [{name: triple, replicas: 3, attached: true}]
incidents:
- name: too-many-replicas
  shows: {event: PreflightWarning, text: wants 3 replicas}

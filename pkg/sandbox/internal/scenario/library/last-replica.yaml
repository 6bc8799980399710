description: |
  A running VM's volume has one replica, and the operator waives it.
  Longhorn holds the drain of the replica's node all the same. Blocker LastReplica names the volume,
  and says that the VM must stop.
  Remedy: stop it, or as here give the volume a second replica.
vms: [{name: lonely, node: node-1, replicas: 1, replicaNodes: [node-2]}]
incidents:
- name: last-replica/before
  shows: {refusal: "[single-replica,"}
  advice: management.harvesterhci.io/waive-volumes=pvc-default-lonely
  remedy:
  - annotatePlans: {management.harvesterhci.io/waive-volumes: pvc-default-lonely}
- name: last-replica
  shows: {blocker: LastReplica, node: node-2}
  remedy: [runAdvice: kubectl patch]

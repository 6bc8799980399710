description: |
  Longhorn can place no replica on node-2.
  With scheduling off there, the plan is refused. When its disk fills up in mid-upgrade and a replica
  fails, blocker VolumeReplicasShort quotes Longhorn, names the replica, and says that waiting will not help.
  Remedy: allow scheduling, and free space.
volumes: [{name: crowded, attached: true}]
incidents:
- name: no-room-for-replica/before
  do:
  - patch:
      <<: &node {apiVersion: longhorn.io/v1beta2, kind: Node, namespace: longhorn-system, name: node-2}
      with: {spec: {allowScheduling: false}}
  shows: {refusal: "[storage-nodes, Node longhorn-system/node-2]"}
  remedy: [runAdvice: kubectl patch]
- name: no-room-for-replica/during
  when: {pod: {run: skip-manifests}}
  do:
  - patch: {<<: *node, with: {spec: {disks: {default-disk: {storageReserved: 2000000000000}}}}}
  - patch:
      apiVersion: longhorn.io/v1beta2
      kind: Replica
      namespace: longhorn-system
      match: {spec: {volumeName: crowded, nodeID: node-2}}
      with: {spec: {failedAt: "2025-01-01T00:00:00Z"}}
  shows: {blocker: VolumeReplicasShort, text: disks are unavailable}
  advice: free space
  remedy:
  - patch: {<<: *node, with: {spec: {disks: {default-disk: {storageReserved: 0}}}}}

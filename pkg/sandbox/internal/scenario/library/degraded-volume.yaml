description: |
  A volume loses a replica that Longhorn does not rebuild.
  The plan is refused. When it happens again in mid-upgrade, node-1 gets no slot, and blocker
  VolumeReplicasShort names the volume, its claim and its replica counts.
  Remedy: delete the failed replica, so that Longhorn builds another.
volumes: [{name: data, attached: true}]
longhorn: {neverRebuild: [node-2]}
incidents:
- name: degraded-volume/before
  do:
  - &fail
    patch:
      <<: &replica {apiVersion: longhorn.io/v1beta2, kind: Replica, namespace: longhorn-system, match: {spec: {volumeName: data, nodeID: node-2}}}
      with: {spec: {failedAt: "2025-01-01T00:00:00Z"}}
  shows: {refusal: "[volume-health,"}
  remedy: [delete: *replica]
- name: degraded-volume/during
  when: {pod: {run: skip-manifests}}
  do: [*fail]
  shows: {blocker: VolumeReplicasShort, text: default/data}
  remedy: [delete: *replica]

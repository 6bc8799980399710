description: |
  A volume loses a replica that Longhorn does not rebuild.
  The plan is refused. When it happens again in mid-upgrade, node-1 gets no slot, and blocker
  VolumeReplicasShort names the volume, its claim and the failed replica.
  Remedy: delete the failed replica, so that Longhorn builds another.
volumes: [{name: data, attached: true}]
longhorn: {neverRebuild: [node-2]}
incidents:
- name: degraded-volume/before
  do:
  - &fail
    patch:
      apiVersion: longhorn.io/v1beta2
      kind: Replica
      namespace: longhorn-system
      match: {spec: {volumeName: data, nodeID: node-2}}
      with: {spec: {failedAt: "2025-01-01T00:00:00Z"}}
  shows: {refusal: "[volume-health,"}
  remedy: [runAdvice: kubectl delete]
- name: degraded-volume/during
  when: {pod: {run: skip-manifests}}
  do: [*fail]
  shows: {blocker: VolumeReplicasShort, text: on node-2 has failed}
  remedy: [runAdvice: kubectl delete]

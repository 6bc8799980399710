description: |
  Longhorn still lists a host that was removed.
  A PreflightWarning event names it, and the upgrade does not wait for an instance manager there.
  No remedy is needed; the commands that the warning gives make Longhorn forget the host.
incidents:
- name: removed-host/left
  do:
  - create: {apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {namespace: longhorn-system, name: gone}, spec: {name: gone, allowScheduling: true}}
- name: removed-host
  when: {phase: ClusterUpgraded}
  shows: {event: PreflightWarning, text: still lists node "gone"}
  remedy: [runAdvice: kubectl]

description: |
  The cluster Job is killed just after it has suspended KubeVirt's workload updates.
  No remedy is needed: the next pod goes on from there, the new KubeVirt migrates no VM, and the
  setting is put back at the end.
fleet: {chartDelay: 1s}
incidents:
- name: workload-updates
  when:
    exists:
      apiVersion: management.cattle.io/v3
      kind: ManagedChart
      namespace: fleet-local
      name: harvester
      match: {spec: {values: {kubevirt: {spec: {workloadUpdateStrategy: {workloadUpdateMethods: []}}}}}}
  do: [killPod: {run: cluster-upgrade}]
  shows: {phase: ClusterUpgraded}

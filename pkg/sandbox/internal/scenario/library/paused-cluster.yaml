description: |
  Cluster API's Cluster is paused, so Rancher rolls nothing out.
  The plan is refused. Later pauses show as blockers ClusterAPIPaused, in the cluster Job, and
  ClusterPaused, in the node phase. The upgrade never ends a pause itself.
  Remedy: set spec.paused to false, with the command that each of them gives.
incidents:
- name: paused-cluster/before
  do:
  - &pause
    patch: {apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, namespace: fleet-local, name: local, with: {spec: {paused: true}}}
  shows: {refusal: "[cluster-api, Cluster"}
  remedy: [runAdvice: kubectl patch]
- name: paused-cluster/cluster-job
  when: {pod: {run: cluster-upgrade}}
  do: [*pause]
  shows: {blocker: ClusterAPIPaused}
  remedy: [runAdvice: kubectl]
- name: paused-cluster/node-phase
  when: {pod: {run: skip-manifests}}
  do: [*pause]
  shows: {blocker: ClusterPaused}
  remedy: [runAdvice: kubectl patch]

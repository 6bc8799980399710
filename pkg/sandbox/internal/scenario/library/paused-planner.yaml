description: |
  The RKEControlPlane has the annotation cluster.x-k8s.io/paused, which stops Rancher's planner.
  The plan is refused. A later pause shows as blocker ClusterPaused.
  Remedy: remove the annotation, with the command that is given.
incidents:
- name: paused-planner/before
  do:
  - &pause
    patch:
      apiVersion: rke.cattle.io/v1
      kind: RKEControlPlane
      namespace: fleet-local
      name: local
      with: {metadata: {annotations: {cluster.x-k8s.io/paused: "false"}}}
  shows: {refusal: "[cluster-api, RKEControlPlane"}
  remedy: [runAdvice: kubectl annotate]
- name: paused-planner/node-phase
  when: {pod: {run: skip-manifests}}
  do: [*pause]
  shows: {blocker: ClusterPaused, text: RKEControlPlane}
  remedy: [runAdvice: kubectl annotate]

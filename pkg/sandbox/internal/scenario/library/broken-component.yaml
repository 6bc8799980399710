description: |
  The server of Harvester's charts is scaled to zero, before the upgrade and again near its end.
  The plan is refused. At the end it waits for as long as its patience, and then succeeds as Degraded,
  with blocker ComponentFailed. A Deployment that was broken from the start is not blamed on it.
  Remedy: scale the Deployment up, with the command that each of them gives.
planAnnotations: {management.harvesterhci.io/patience: 12s}
incidents:
- name: broken-component/before
  do:
  - create:
      <<: &legacy {apiVersion: apps/v1, kind: Deployment}
      metadata: {namespace: kube-system, name: legacy}
      spec:
        selector: {matchLabels: {app: legacy}}
        template:
          metadata: {labels: {app: legacy}}
          spec: {nodeSelector: {absent: "true"}, containers: [{name: legacy, image: "example/legacy:1"}]}
  - await: {exists: {<<: *legacy, namespace: kube-system, name: legacy, match: {status: {unavailableReplicas: 1}}}}
  - &break
    patch: {apiVersion: apps/v1, kind: Deployment, namespace: cattle-system, name: harvester-cluster-repo, with: {spec: {replicas: 0}}}
  shows: {refusal: "[system-workloads,"}
  remedy: [runAdvice: kubectl scale]
- name: broken-component/awaited
  when: {pod: {run: cleanup}}
  do: [*break]
  shows: {blocker: ComponentNotReady, text: scaled to zero}
- name: broken-component/failed
  shows: {blocker: ComponentFailed, ended: true}
  remedy:
  - runAdvice: kubectl scale
  - delete: {<<: *legacy, namespace: kube-system, name: legacy}

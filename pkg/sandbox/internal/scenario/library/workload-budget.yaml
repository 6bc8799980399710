description: |
  A workload's disruption budget allows no eviction, so Rancher's drain of node-1 cannot end.
  The checks warn of it. Rancher says nothing for ten minutes, but blocker DrainBlocked names the
  budget and its pod within seconds.
  Remedy: delete the pod, with the command that is given.
incidents:
- name: workload-budget
  do:
  - create:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: ledger, namespace: default}
      spec:
        selector: &ledger {matchLabels: {app: ledger}}
        template:
          metadata: {labels: {app: ledger}}
          spec:
            nodeSelector: {kubernetes.io/hostname: node-1}
            containers: [{name: ledger, image: "example/ledger:1"}]
  - create:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: ledger, namespace: default}
      spec: {minAvailable: 1, selector: *ledger}
  shows: {blocker: DrainBlocked, node: node-1, text: ledger}
  remedy: [runAdvice: kubectl delete pod]

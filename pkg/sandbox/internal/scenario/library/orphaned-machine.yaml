description: |
  A Machine has no Node, and a Node has no Machine.
  The plan is refused, with each orphan and what to do about it.
  Remedy: delete them.
incidents:
- name: orphaned-machine
  do:
  - create:
      apiVersion: cluster.x-k8s.io/v1beta1
      kind: Machine
      metadata: {namespace: fleet-local, name: custom-0rphan}
      spec:
        clusterName: local
        bootstrap: {dataSecretName: custom-0rphan-machine-bootstrap}
        infrastructureRef: {apiVersion: rke.cattle.io/v1, kind: CustomMachine, name: custom-0rphan}
  - create:
      apiVersion: v1
      kind: Node
      metadata: {name: stray, labels: {harvesterhci.io/managed: "true"}}
      spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}
  shows: {refusal: "[machines,"}
  remedy:
  - runAdvice: kubectl delete machines
  - runAdvice: kubectl delete node

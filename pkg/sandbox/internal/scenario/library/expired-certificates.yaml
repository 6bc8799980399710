description: |
  The certificates of kube-controller-manager and kube-scheduler have expired.
  Only Rancher's probes show it. The plan is refused. When they expire in mid-upgrade, blocker
  WaitingForRancher passes on what the node's Machine says.
  Remedy: rotate them. Here, remove annotation sandbox.harvesterhci.io/failing-probes from node-3.
incidents:
- name: expired-certificates/before
  do:
  - &expire
    patch:
      <<: &node {apiVersion: v1, kind: Node, name: node-3}
      with: {metadata: {annotations: {sandbox.harvesterhci.io/failing-probes: "kube-controller-manager,kube-scheduler"}}}
  shows: {refusal: "[cluster-ready,"}
  advice: &advice to rotate them on that node
  remedy:
  - &rotate
    patch: {<<: *node, with: {metadata: {annotations: {sandbox.harvesterhci.io/failing-probes: null}}}}
- name: expired-certificates/during
  when: {pod: {run: pre-drain, node: node-3}}
  do: [*expire]
  shows: {blocker: WaitingForRancher, node: node-3, text: "configuring node-3: waiting for probes"}
  advice: *advice
  remedy: [*rotate]

description: |
  An abandoned upgrade has left Rancher's request to drain node-2, which Rancher keeps cordoned.
  The plan is refused, and names the Secret. If such a request gets past the checks, blocker
  DrainRequestOutOfTurn names it, and the node gets no slot until Rancher comes to it.
  Remedy: take the request off the Secret and uncordon the node, with the commands that are given.
incidents:
- name: left-drain-request/before
  do:
  - &leave
    patch:
      apiVersion: v1
      kind: Secret
      namespace: fleet-local
      name: custom-9ea6d0de3dab-machine-plan
      with:
        metadata:
          annotations:
            rke.cattle.io/drain-options: '{"enabled":true,"force":true,"postDrainHooks":[{"annotation":"harvesterhci.io/post-hook"}],"preDrainHooks":[{"annotation":"harvesterhci.io/pre-hook"}]}'
  - await: {exists: {apiVersion: v1, kind: Node, name: node-2, match: {spec: {unschedulable: true}}}}
  shows: {refusal: "[cluster-ready,"}
  remedy:
  - runAdvice: kubectl annotate
  - runAdvice: kubectl uncordon
- name: left-drain-request/node-phase
  when: {pod: {run: skip-manifests}}
  do:
  - *leave
  # The first node is slow enough for the wait to show.
  - holdPods: {run: pre-drain, node: node-1}
  shows: {blocker: DrainRequestOutOfTurn, node: node-2}
  then: [undo: true]

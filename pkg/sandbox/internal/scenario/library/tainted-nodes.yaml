description: |
  A witness has its etcd taint, and the other nodes a taint of the operator's.
  The plan is refused, since Longhorn's new manager would never start on them. When the taint comes
  back later, blocker RepoNotReady quotes the scheduler and says how to see the taint, and LonghornNotUpgraded names it.
  Work for each node tolerates every taint, and nothing waits for storage on the witness.
  Remedy: remove the operator's taint.
nodes: [{name: node-1}, {name: node-2}, {name: node-3, role: witness}]
incidents:
- name: tainted-nodes/before
  do:
  - &taint
    patch:
      <<: &servers {apiVersion: v1, kind: Node, match: {metadata: {labels: {node-role.harvesterhci.io/management: "true"}}}}
      with: {spec: {taints: [{key: example.com/reserved, effect: NoSchedule}]}}
  shows: {refusal: "[storage-nodes, Node node-"}
  remedy: [runAdvice: kubectl taint]
- name: tainted-nodes
  when: {pod: {run: repo}}
  do:
  - *taint
  - delete: {apiVersion: v1, kind: Pod, namespace: harvester-system, match: {metadata: {labels: {management.harvesterhci.io/upgrade-component: repo}}}}
  shows: {blocker: RepoNotReady, text: cannot be scheduled}
  advice: remove any taint
  remedy:
  - patch: {<<: *servers, with: {spec: {taints: null}}}
- name: tainted-nodes/longhorn
  when: {pod: {run: cluster-upgrade}}
  do:
  - patch: {apiVersion: v1, kind: Node, name: node-2, with: {spec: {taints: [{key: example.com/reserved, effect: NoSchedule}]}}}
  shows: {blocker: LonghornNotUpgraded, text: example.com/reserved}
  remedy: [runAdvice: kubectl taint]

description: |
  A witness has its etcd taint, and the other nodes a taint of the operator's.
  Work for each node tolerates every taint, and nothing waits for storage on the witness. The
  repo's pods cannot be placed, and blocker RepoNotReady quotes the scheduler.
  Remedy: remove the operator's taint.
nodes: [{name: node-1}, {name: node-2}, {name: node-3, role: witness}]
incidents:
- name: tainted-nodes
  do:
  - patch:
      <<: &servers {apiVersion: v1, kind: Node, match: {metadata: {labels: {node-role.harvesterhci.io/management: "true"}}}}
      with: {spec: {taints: [{key: example.com/reserved, effect: NoSchedule}]}}
  shows: {blocker: RepoNotReady, text: cannot be scheduled}
  remedy:
  - patch: {<<: *servers, with: {spec: {taints: null}}}

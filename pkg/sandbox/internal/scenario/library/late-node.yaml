description: |
  Nodes register in mid-upgrade.
  A new one is refused, unless the plan has annotation allow-node-join. A kubelet that registers a
  Node that exists gets its usual answer. node-4, which comes under Harvester's management in the
  node phase, is upgraded too, with event NodeJoined. No remedy is needed.
nodes: [{name: node-1}, {name: node-2}, {name: node-3}, {name: node-4}]
# One volume, so that node-4 has no replica that the others rely on.
vms: [{name: vm-1}]
incidents:
- name: late-node/absent
  when: {pod: {run: repo}}
  do:
  - patch:
      <<: &node {apiVersion: v1, kind: Node, name: node-4}
      with: {metadata: {labels: {harvesterhci.io/managed: null}}}
- name: late-node
  when: {pod: {run: post-drain, node: node-1}}
  do:
  - create: {apiVersion: v1, kind: Node, metadata: {name: node-5}}
    refused: allow-node-join
  - create: {apiVersion: v1, kind: Node, metadata: {name: node-1}}
    refused: already exists
  - patch: {<<: *node, with: {metadata: {labels: {harvesterhci.io/managed: "true"}}}}
  shows: {event: NodeJoined}

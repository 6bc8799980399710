description: |
  A management node never comes back from its reboot.
  Blocker NodeNotBack gives its last heartbeat, the risk to etcd's quorum and the way forward.
  Remedy: delete its Node and its Machine. It leaves the work list, with event NodeRemoved.
  Its machine-plan Secret stays behind here, so blocker DrainAbandoned names that: delete it too.
# The chart's default. A lone manager may sit on the node that goes down, and nothing here would evict it.
manager: {replicas: 2}
incidents:
- name: dead-node
  when: {command: {run: reboot, node: node-2}}
  do: [powerOff: node-2]
  shows: {blocker: NodeNotBack, node: node-2}
  remedy:
  - delete: {apiVersion: v1, kind: Node, name: node-2}
  - delete: {apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, namespace: fleet-local, match: {status: {nodeRef: {name: node-2}}}}
- name: dead-node/removed
  shows: {event: NodeRemoved}
- name: dead-node/secret
  shows: {blocker: DrainAbandoned}
  remedy:
  - delete: {apiVersion: v1, kind: Secret, namespace: fleet-local, name: custom-9ea6d0de3dab-machine-plan}

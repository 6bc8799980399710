description: |
  A management node never comes back from its reboot.
  Once that has outlasted the plan's patience, which is cut short here, blocker NodeNotBack gives
  its last heartbeat, the risk to etcd's quorum and the way forward.
  Remedy: delete its Node. It leaves the work list, with event NodeRemoved. Harvester fails to
  delete the Machine with it here, so blocker DrainAbandoned gives the command for that.
# The chart's default. A lone manager may sit on the node that goes down, and nothing here would evict it.
manager: {replicas: 2}
incidents:
- name: dead-node
  when: {command: {run: reboot, node: node-2}}
  do:
  - powerOff: node-2
  - await: {blocker: NodeNotBack, node: node-2, text: is rebooting}
  - patch:
      <<: &plan {apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan}
      with: {metadata: {annotations: {management.harvesterhci.io/patience: 5s}}}
  shows: {blocker: NodeNotBack, node: node-2, text: has not come back}
  remedy:
  - patch: {<<: *plan, with: {metadata: {annotations: {management.harvesterhci.io/patience: null}}}}
  - runAdvice: kubectl delete node
- name: dead-node/removed
  shows: {event: NodeRemoved}
  # As Kubernetes' pod collector does within a minute. Until then a DaemonSet still counts the node.
  then:
  - delete: {apiVersion: v1, kind: Pod, namespace: longhorn-system, match: {spec: {nodeName: node-2}}}
- name: dead-node/machine
  shows: {blocker: DrainAbandoned}
  remedy: [runAdvice: kubectl delete machines]

description: |
  Two nodes have the same first DNS label, so system-upgrade-controller runs their Jobs in turn.
  No remedy is needed: while one is slow to preload, the other is not taken for lost.
nodes: [{name: node-1}, {name: host.east}, {name: host.west}]
planAnnotations: {management.harvesterhci.io/patience: 12s}
incidents:
- name: shared-job-name
  do: [holdCommand: {run: ctr import, node: host.west}]
  shows: {event: UpgradeStalled, states: {host.west: ImagePreloading, host.east: ""}}
  then: [undo: true]

description: |
  The Service of Harvester's charts still leads to the old pod when Rancher reads their index: once
  the connection is refused, and once it gets the old index.
  No remedy is needed: the cluster Job has Rancher read it again until the new chart is found.
fleet: {repoLags: true}
incidents:
- name: lagging-chart-repo
  shows: {phase: ClusterUpgraded}

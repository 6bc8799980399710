description: |
  The ISO brings upstream's upgrade toolkit, whose image has the same name as ours.
  No remedy is needed: the upgrade leaves it alone, and runs the manager's toolkit throughout.
iso: {otherToolkitImage: "rancher/harvester-upgrade-toolkit:upstream"}
incidents:
- name: upstream-toolkit
  shows: {phase: ClusterUpgrading}

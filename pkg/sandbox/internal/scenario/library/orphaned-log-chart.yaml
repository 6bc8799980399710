description: |
  The chart of an earlier upgrade's logging operator has outlived its UpgradeLog.
  The plan is refused, with the command that deletes the chart.
  Remedy: run it.
incidents:
- name: orphaned-log-chart
  do:
  - create:
      apiVersion: management.cattle.io/v3
      kind: ManagedChart
      metadata:
        namespace: fleet-local
        name: hvst-upgrade-old-upgradelog-operator
        labels: {harvesterhci.io/upgradeLog: hvst-upgrade-old-upgradelog}
      # A version that the repository lacks keeps it unready.
      spec: {chart: rancher-logging, version: 0.0.1, repoName: harvester-charts, defaultNamespace: cattle-logging-system}
  shows: {refusal: has outlived UpgradeLog}
  remedy: [runAdvice: kubectl delete]

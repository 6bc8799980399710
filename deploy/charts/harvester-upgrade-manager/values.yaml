# The manager's image. The upgrade's own pods run it too.
image:
  repository: rancher/harvester-upgrade-toolkit
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# One replica acts. The other takes over when the first one's node is drained or rebooted.
replicas: 2

# error, warn, info, debug or trace.
logLevel: info

# How long the cluster upgrade gives Rancher's Cluster API controllers to react.
capiWindow: 30s

# How long a wait may last before the plan counts as stalled.
patience: 30m

# Lets the manager delete or roll back what is known to stall an upgrade. Without it the plan
# waits, and says what to do.
healing: true

metrics:
  # Serves /metrics on port 8080 of each replica.
  enabled: true
  # These two need the Prometheus operator, which the rancher-monitoring add-on brings.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # The page that the alerts link to. In an air gap, give your own copy.
    runbookURL: https://github.com/harvester/upgrade-manager/blob/main/docs/troubleshooting.md

webhook:
  # Checks each UpgradePlan before it is admitted, and guards a running upgrade.
  enabled: true

resources:
  requests:
    cpu: 10m
    memory: 64Mi

# Further arguments for upgrade-manager.
extraArgs: []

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

webhook:
  # Checks each UpgradePlan before it is admitted, and guards a running upgrade.
  enabled: true

resources:
  requests:
    cpu: 10m
    memory: 64Mi

# Further arguments for upgrade-manager.
extraArgs: []

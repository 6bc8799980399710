# Set spec.repo to a web server that holds the chart and its index.yaml, as scripts/package writes them.
apiVersion: harvesterhci.io/v1beta1
kind: Addon
metadata:
  name: harvester-upgrade-manager
  namespace: harvester-system
  labels:
    # Harvester refuses to delete an add-on without this label.
    addon.harvesterhci.io/experimental: "true"
spec:
  enabled: false
  repo: http://mirror.example.org/upgrade-manager
  chart: harvester-upgrade-manager
  version: 0.0.0-dev
  valuesContent: ""
---
# By default, the add-on's Helm job answers a failed release by uninstalling it, also in mid-upgrade.
apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata:
  name: harvester-upgrade-manager
  namespace: harvester-system
spec:
  failurePolicy: abort

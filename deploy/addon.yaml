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

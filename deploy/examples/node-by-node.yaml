# Preloads one node at a time and holds two nodes back. To let node-2 go ahead:
#   kubectl patch upgradeplan node-by-node --type merge \
#     -p '{"spec":{"nodeUpgradeOption":{"pauseNodes":["node-3"]}}}'
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata:
  name: node-by-node
spec:
  version: v1.8.0
  imagePreloadOption:
    concurrency: 1
  nodeUpgradeOption:
    pauseNodes: [node-2, node-3]

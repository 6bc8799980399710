# For five nodes. The two workers go together unless Longhorn's stand-in has given them a volume in common.
plan: {nodeUpgradeOption: {order: [node-5], maxUnavailable: 2}}

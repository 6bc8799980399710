- {apiVersion: v1, kind: Node, metadata: {name: harvester-rack-12-node-1}}
- {apiVersion: v1, kind: Node, metadata: {name: harvester-rack-12-node-2}}
- {apiVersion: v1, kind: Node, metadata: {name: harvester-rack-12-node-3}}
- {apiVersion: v1, kind: Secret, metadata: {name: custom-9b899a5e5bd4-machine-plan, namespace: fleet-local}}
- apiVersion: v1
  kind: Secret
  metadata:
    name: custom-a86514b58941-machine-plan
    namespace: fleet-local
    annotations:
      management.harvesterhci.io/pre-hook: '{"deleteEmptyDirData":true,"disableEviction":false,"enabled":true,"force":true,"gracePeriod":0,"ignoreDaemonSets":true,"postDrainHooks":[{"annotation":"management.harvesterhci.io/post-hook"}],"preDrainHooks":[{"annotation":"management.harvesterhci.io/pre-hook"}],"skipWaitForDeleteTimeoutSeconds":0,"timeout":0}'
- {apiVersion: v1, kind: Secret, metadata: {name: custom-eb1163af96e5-machine-plan, namespace: fleet-local}}
- apiVersion: provisioning.cattle.io/v1
  kind: Cluster
  metadata: {name: local, namespace: fleet-local}
  spec:
    kubernetesVersion: v1.35.3+rke2r1
    rkeConfig:
      provisionGeneration: 1
      upgradeStrategy:
        controlPlaneConcurrency: '1'
        controlPlaneDrainOptions:
          deleteEmptyDirData: true
          disableEviction: false
          enabled: true
          force: true
          ignoreDaemonSets: true
          postDrainHooks: [{annotation: management.harvesterhci.io/post-hook}]
          preDrainHooks: [{annotation: management.harvesterhci.io/pre-hook}]
        workerConcurrency: '1'
        workerDrainOptions:
          deleteEmptyDirData: true
          disableEviction: false
          enabled: true
          force: true
          ignoreDaemonSets: true
          postDrainHooks: [{annotation: management.harvesterhci.io/post-hook}]
          preDrainHooks: [{annotation: management.harvesterhci.io/pre-hook}]

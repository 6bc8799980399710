# What the cluster upgrade meets, but for Helm releases and Deployments.
apiVersion: v1
kind: Node
metadata: {name: node-1, labels: {harvesterhci.io/managed: "true"}}
---
apiVersion: v1
kind: Node
metadata: {name: node-2, labels: {harvesterhci.io/managed: "true"}}
---
apiVersion: v1
kind: Node
metadata: {name: witness, labels: {harvesterhci.io/managed: "true", node-role.harvesterhci.io/witness: "true"}}
---
apiVersion: management.cattle.io/v3
kind: ManagedChart
metadata: {name: harvester, namespace: fleet-local}
spec:
  version: old
  timeoutSeconds: 800
  values:
    own: kept
    kubevirt: {spec: {workloadUpdateStrategy: {workloadUpdateMethods: [LiveMigrate]}}}
    longhorn: {defaultSettings: {concurrentAutomaticEngineUpgradePerNodeLimit: 3}}
status: {observedGeneration: 1, summary: {ready: 1}}
---
apiVersion: management.cattle.io/v3
kind: ManagedChart
metadata: {name: harvester-crd, namespace: fleet-local}
spec: {version: old}
status: {observedGeneration: 1, summary: {ready: 1}}
---
apiVersion: management.cattle.io/v3
kind: ManagedChart
metadata: {name: rancher-monitoring-crd, namespace: fleet-local}
spec: {version: old, paused: true}
status: {observedGeneration: 1, summary: {ready: 1}}
---
apiVersion: management.cattle.io/v3
kind: ManagedChart
metadata: {name: rancher-logging-crd, namespace: fleet-local}
spec: {version: old}
status: {observedGeneration: 1, summary: {ready: 1}}
---
apiVersion: catalog.cattle.io/v1
kind: ClusterRepo
metadata: {name: rancher-partner-charts}
---
apiVersion: catalog.cattle.io/v1
kind: ClusterRepo
metadata: {name: rancher-charts}
status: {observedGeneration: 1, downloadTime: "2020-01-01T00:00:00Z"}
---
apiVersion: catalog.cattle.io/v1
kind: ClusterRepo
metadata: {name: harvester-charts}
status: {observedGeneration: 1, downloadTime: "2020-01-01T00:00:00Z"}
---
apiVersion: management.cattle.io/v3
kind: Setting
metadata: {name: chart-default-branch}
value: old
---
apiVersion: management.cattle.io/v3
kind: Cluster
metadata: {name: local}
---
apiVersion: provisioning.cattle.io/v1
kind: Cluster
metadata: {name: local, namespace: fleet-local}
spec: {rkeConfig: {}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: local, namespace: fleet-local}
spec: {paused: false}
status: {phase: Provisioned, observedGeneration: 1}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: local, namespace: fleet-local}
spec: {redeployAgentGeneration: 4}
status:
  agentDeployedGeneration: 4
  conditions:
    - {type: Imported, status: "True", lastUpdateTime: "2999-01-01T00:00:00Z"}
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: fleet-controller, namespace: cattle-fleet-system}
data: {config: "apiServerCA: Q0E=\napiServerURL: https://10.53.0.1\n"}
---
apiVersion: v1
kind: Pod
metadata: {name: fleet-controller, namespace: cattle-fleet-system, labels: {app: fleet-controller}}
spec: {containers: [{name: main, image: fleet}]}
---
apiVersion: v1
kind: Pod
metadata: {name: fleet-agent, namespace: cattle-fleet-local-system, labels: {app: fleet-agent}}
spec: {containers: [{name: main, image: fleet}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mutating-webhook-configuration}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validating-webhook-configuration}
---
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: {name: overcommit-config}
default: '{"storage":200}'
---
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: {name: containerd-registry}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: rancher-expose, namespace: cattle-system}
spec: {defaultBackend: {service: {name: rancher, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: own, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: example.com/ingress}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: own, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disks
---
apiVersion: longhorn.io/v1beta2
kind: Setting
metadata: {name: node-drain-policy, namespace: longhorn-system}
value: block-if-contains-last-replica
---
apiVersion: longhorn.io/v1beta2
kind: Setting
metadata: {name: detach-manually-attached-volumes-when-cordoned, namespace: longhorn-system}
value: "false"
---
apiVersion: longhorn.io/v1beta2
kind: Node
metadata: {name: node-1, namespace: longhorn-system}
---
apiVersion: longhorn.io/v1beta2
kind: InstanceManager
metadata:
  name: new
  namespace: longhorn-system
  labels:
    longhorn.io/node: node-1
    longhorn.io/instance-manager-type: aio
    longhorn.io/data-engine: v1
    # printf docker.io-longhornio-longhorn-instance-manager-v1.11.0 | sha512sum
    longhorn.io/instance-manager-image: imi-304e5903
status: {currentState: running}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: longhorn-manager, namespace: longhorn-system}
spec:
  selector: {matchLabels: {app: longhorn}}
  template:
    metadata: {labels: {app: longhorn}}
    spec: {containers: [{name: main, image: "docker.io/longhornio/longhorn-manager:v1.11.0"}]}
status: {observedGeneration: 1, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2}
---
apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata: {name: kubevirt, namespace: harvester-system}
spec: {}
status: {phase: Deployed, observedKubeVirtVersion: 1.7.0}
---
apiVersion: harvesterhci.io/v1beta1
kind: Addon
metadata: {name: nvidia-driver-toolkit, namespace: harvester-system}
spec:
  repo: charts
  chart: nvidia-driver-toolkit
  version: old
  enabled: true
  valuesContent: |
    image:
      tag: old
    driverLocation: http://files/driver.run # ours
status: {status: AddonDeploySuccessful}
---
apiVersion: harvesterhci.io/v1beta1
kind: Addon
metadata: {name: kubeovn-operator, namespace: kube-system}
spec: {repo: charts, chart: kubeovn-operator, version: old, enabled: false, valuesContent: "own: kept"}
---
apiVersion: harvesterhci.io/v1beta1
kind: Addon
metadata: {name: rancher-monitoring, namespace: cattle-monitoring-system}
spec: {repo: charts, chart: rancher-monitoring, version: old, enabled: true, valuesContent: "rancherMonitoring: {enabled: true}"}
status: {status: AddonDeploySuccessful}

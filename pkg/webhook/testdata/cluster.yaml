# The benchmark's cluster. An object is repeated for each node, VM or pod whose placeholder it has.
apiVersion: harvesterhci.io/v1beta1
kind: Version
metadata: {name: v1.8.0, namespace: harvester-system}
spec: {isoURL: "https://releases.example.com/harvester.iso"}
---
apiVersion: provisioning.cattle.io/v1
kind: Cluster
metadata: {name: local, namespace: fleet-local}
status: {ready: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: local, namespace: fleet-local}
status: {phase: Provisioned}
---
apiVersion: rke.cattle.io/v1
kind: RKEControlPlane
metadata: {name: local, namespace: fleet-local}
status: {observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: longhorn-manager, namespace: longhorn-system}
spec:
  selector: {matchLabels: {app: longhorn-manager}}
  template: {metadata: {labels: {app: longhorn-manager}}, spec: {containers: [{name: main, image: example}]}}
status: {observedGeneration: 1}
---
apiVersion: longhorn.io/v1beta2
kind: Setting
metadata: {name: default-engine-image, namespace: longhorn-system}
value: engine
---
apiVersion: longhorn.io/v1beta2
kind: EngineImage
metadata: {name: engine, namespace: longhorn-system}
spec: {image: engine}
status: {state: deployed}
---
apiVersion: longhorn.io/v1beta2
kind: Node
metadata: {name: $NODE, namespace: longhorn-system}
spec: {allowScheduling: true, disks: {default: {allowScheduling: true}}}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: local-kubeconfig, namespace: fleet-local, labels: {cluster.x-k8s.io/cluster-name: local}}
---
apiVersion: v1
kind: Node
metadata:
  name: $NODE
  labels: {kubernetes.io/hostname: $NODE, harvesterhci.io/managed: "true", network.harvesterhci.io/mgmt: "true", kubevirt.io/schedulable: "true", kubernetes.io/arch: amd64}
  annotations: {cluster.x-k8s.io/machine: $NODE}
status:
  allocatable: {cpu: "32", memory: 128Gi}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {name: $NODE, namespace: fleet-local}
status: {phase: Running, nodeRef: {name: $NODE}}
---
apiVersion: v1
kind: Pod
metadata: {name: $POD, namespace: longhorn-system}
spec:
  nodeName: $NODE
  containers: [{name: main, image: example, resources: {requests: {cpu: 100m, memory: 128Mi}}}]
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: $VM, namespace: default, labels: {example.com/first-node: $NODE}}
spec:
  runStrategy: RerunOnFailure
  template:
    spec:
      evictionStrategy: LiveMigrateIfPossible
      hostname: $VM
      terminationGracePeriodSeconds: 120
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: network.harvesterhci.io/mgmt, operator: In, values: ["true"]}]
      domain:
        cpu: {cores: 2, sockets: 1, threads: 1}
        machine: {type: q35}
        memory: {guest: 4Gi}
        resources: {limits: {cpu: "2", memory: 4Gi}, requests: {cpu: 125m, memory: 2730Mi}}
        devices:
          disks: [{name: root, bootOrder: 1, disk: {bus: virtio}}, {name: cloud-init, disk: {bus: virtio}}]
          interfaces: [{name: default, model: virtio, bridge: {}}]
      networks: [{name: default, multus: {networkName: default/vlan}}]
      volumes:
        - {name: root, persistentVolumeClaim: {claimName: $VM-root}}
        - {name: cloud-init, cloudInitNoCloud: {secretRef: {name: $VM}, networkDataSecretRef: {name: $VM}}}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstance
metadata: {name: $VM, namespace: default, labels: {kubevirt.io/nodeName: $NODE, harvesterhci.io/vmName: $VM}}
spec:
  evictionStrategy: LiveMigrateIfPossible
  hostname: $VM
  terminationGracePeriodSeconds: 120
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: network.harvesterhci.io/mgmt, operator: In, values: ["true"]}]
  domain:
    cpu: {cores: 2, sockets: 1, threads: 1}
    machine: {type: q35}
    memory: {guest: 4Gi}
    resources: {limits: {cpu: "2", memory: 4Gi}, requests: {cpu: 125m, memory: 2730Mi}}
    devices:
      disks: [{name: root, bootOrder: 1, disk: {bus: virtio}}, {name: cloud-init, disk: {bus: virtio}}]
      interfaces: [{name: default, model: virtio, bridge: {}}]
  networks: [{name: default, multus: {networkName: default/vlan}}]
  volumes:
    - {name: root, persistentVolumeClaim: {claimName: $VM-root}}
    - {name: cloud-init, cloudInitNoCloud: {secretRef: {name: $VM}, networkDataSecretRef: {name: $VM}}}
status:
  phase: Running
  nodeName: $NODE
  conditions: [{type: Ready, status: "True"}, {type: LiveMigratable, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: virt-launcher-$VM
  namespace: default
  labels: {kubevirt.io: virt-launcher, kubevirt.io/created-by: $VM, kubevirt.io/nodeName: $NODE, harvesterhci.io/vmName: $VM}
  annotations: {kubevirt.io/domain: $VM, k8s.v1.cni.cncf.io/networks: '[{"name":"vlan","namespace":"default","interface":"pod37a8eec1ce1"}]'}
  ownerReferences: [{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, name: $VM, uid: $VM, controller: true}]
spec:
  nodeName: $NODE
  automountServiceAccountToken: false
  nodeSelector: {kubevirt.io/schedulable: "true", kubernetes.io/arch: amd64}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: network.harvesterhci.io/mgmt, operator: In, values: ["true"]}]
  containers:
    - name: compute
      image: virt-launcher
      resources: {limits: {cpu: "2", memory: 4400Mi, devices.kubevirt.io/kvm: "1"}, requests: {cpu: 125m, memory: 3010Mi}}
      volumeDevices: [{name: root, devicePath: /dev/root}]
  volumes: [{name: root, persistentVolumeClaim: {claimName: $VM-root}}]
---
apiVersion: longhorn.io/v1beta2
kind: Volume
metadata: {name: $VM-root, namespace: longhorn-system}
spec: {numberOfReplicas: 3, size: "42949672960", accessMode: rwx, migratable: true, frontend: blockdev, nodeID: $NODE}
status:
  state: attached
  robustness: healthy
  currentNodeID: $NODE
  kubernetesStatus:
    namespace: default
    pvcName: $VM-root
    workloadsStatus: [{podName: virt-launcher-$VM, podStatus: Running, workloadName: $VM, workloadType: VirtualMachineInstance}]

# One running VM with its volume. $A, $B and $C are the nodes of the replicas. The VM's own node is
# not in the cluster, because the stand-ins, which do not see these objects, would never move it.
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: $VM
  namespace: default
  labels: {$INERT: "", harvesterhci.io/creator: harvester, harvesterhci.io/os: linux}
  annotations:
    harvesterhci.io/vmRunStrategy: RerunOnFailure
    harvesterhci.io/volumeClaimTemplates: >-
      [{"metadata":{"name":"$VM-root","annotations":{"harvesterhci.io/imageId":"default/image-leap"}},"spec":{"accessModes":["ReadWriteMany"],
      "resources":{"requests":{"storage":"40Gi"}},"volumeMode":"Block","storageClassName":"longhorn-image-leap"}}]
spec:
  runStrategy: RerunOnFailure
  template:
    metadata: {labels: {harvesterhci.io/vmName: $VM}}
    spec:
      evictionStrategy: LiveMigrateIfPossible
      hostname: $VM
      terminationGracePeriodSeconds: 120
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: harvesterhci.io/managed, operator: In, values: ["true"]}]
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
metadata:
  name: $VM
  namespace: default
  labels: {$INERT: "", kubevirt.io/nodeName: elsewhere, harvesterhci.io/vmName: $VM}
spec:
  evictionStrategy: LiveMigrateIfPossible
  hostname: $VM
  terminationGracePeriodSeconds: 120
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: harvesterhci.io/managed, operator: In, values: ["true"]}]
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
  nodeName: elsewhere
  conditions: [{type: Ready, status: "True"}, {type: LiveMigratable, status: "True"}]
---
# $UID is that of the object before.
apiVersion: v1
kind: Pod
metadata:
  name: virt-launcher-$VM
  namespace: default
  labels: {$INERT: "", kubevirt.io: virt-launcher, kubevirt.io/created-by: $UID, kubevirt.io/nodeName: elsewhere, harvesterhci.io/vmName: $VM}
  annotations: {kubevirt.io/domain: $VM, k8s.v1.cni.cncf.io/networks: '[{"name":"vlan","namespace":"default","interface":"pod37a8eec1ce1"}]'}
  ownerReferences: [{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, name: $VM, uid: $UID, controller: true}]
spec:
  nodeName: elsewhere
  automountServiceAccountToken: false
  nodeSelector: {kubevirt.io/schedulable: "true", kubernetes.io/arch: amd64}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: harvesterhci.io/managed, operator: In, values: ["true"]}]
  containers:
    - name: compute
      image: virt-launcher
      resources: {limits: {cpu: "2", memory: 4400Mi, devices.kubevirt.io/kvm: "1"}, requests: {cpu: 125m, memory: 3010Mi}}
      volumeDevices: [{name: root, devicePath: /dev/root}]
  volumes: [{name: root, persistentVolumeClaim: {claimName: $VM-root}}]
---
# KubeVirt keeps the migration of the last upgrade.
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstanceMigration
metadata: {name: move-$VM, namespace: default, labels: {$INERT: "", kubevirt.io/vmi-name: $VM}}
spec: {vmiName: $VM}
status: {phase: Succeeded, migrationState: {sourceNode: $A, targetNode: elsewhere, completed: true}}
---
apiVersion: longhorn.io/v1beta2
kind: Volume
metadata:
  name: $VOLUME
  namespace: longhorn-system
  labels: {$INERT: "", longhornvolume: $VOLUME, recurring-job-group.longhorn.io/default: enabled}
spec: {numberOfReplicas: 3, size: "42949672960", accessMode: rwx, migratable: true, frontend: blockdev, nodeID: elsewhere}
status:
  state: attached
  robustness: healthy
  currentNodeID: elsewhere
  kubernetesStatus:
    namespace: default
    pvcName: $VM-root
    workloadsStatus: [{podName: virt-launcher-$VM, podStatus: Running, workloadName: $VM, workloadType: VirtualMachineInstance}]
---
apiVersion: longhorn.io/v1beta2
kind: Engine
metadata: {name: $VOLUME-e-0, namespace: longhorn-system, labels: {$INERT: "", longhornvolume: $VOLUME, longhornnode: elsewhere}}
spec: {volumeName: $VOLUME, nodeID: elsewhere, desireState: running, active: true}
status: {currentState: running, replicaModeMap: {$VOLUME-r-$A: RW, $VOLUME-r-$B: RW, $VOLUME-r-$C: RW}}
---
apiVersion: longhorn.io/v1beta2
kind: Replica
metadata: {name: $VOLUME-r-$A, namespace: longhorn-system, labels: {$INERT: "", longhornvolume: $VOLUME, longhornnode: $A, longhorndiskuuid: disk-of-$A}}
spec: {volumeName: $VOLUME, engineName: $VOLUME-e-0, nodeID: $A, desireState: running, active: true, healthyAt: "2026-01-01T00:00:00Z"}
---
apiVersion: longhorn.io/v1beta2
kind: Replica
metadata: {name: $VOLUME-r-$B, namespace: longhorn-system, labels: {$INERT: "", longhornvolume: $VOLUME, longhornnode: $B, longhorndiskuuid: disk-of-$B}}
spec: {volumeName: $VOLUME, engineName: $VOLUME-e-0, nodeID: $B, desireState: running, active: true, healthyAt: "2026-01-01T00:00:00Z"}
---
apiVersion: longhorn.io/v1beta2
kind: Replica
metadata: {name: $VOLUME-r-$C, namespace: longhorn-system, labels: {$INERT: "", longhornvolume: $VOLUME, longhornnode: $C, longhorndiskuuid: disk-of-$C}}
spec: {volumeName: $VOLUME, engineName: $VOLUME-e-0, nodeID: $C, desireState: running, active: true, healthyAt: "2026-01-01T00:00:00Z"}

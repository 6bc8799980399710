- apiVersion: management.harvesterhci.io/v1beta1
  kind: UpgradePlan
  metadata:
    annotations: {management.harvesterhci.io/descheduler-was-enabled: 'true', management.harvesterhci.io/replica-replenishment-wait-interval: '600'}
    finalizers: [management.harvesterhci.io/upgradeplan-cleanup]
    name: quarterly-upgrade-to-v1-8-1
  spec: {restoreVM: true, version: v1.8.1}
  status:
    blockers:
    - message: the Job is at step write-os
      node: harvester-rack-12-node-2
      object: {kind: Job, name: quarterly-upgrade-to-v1-8-1-node-upgrade-post-drain-harve-0e240, namespace: harvester-system}
      reason: JobRunning
      remedy: kubectl logs -n harvester-system job/quarterly-upgrade-to-v1-8-1-node-upgrade-post-drain-harve-0e240
      since: <now>
    conditions:
    - {lastTransitionTime: <now>, message: '', observedGeneration: 1, reason: Executable, status: 'True', type: Available}
    - {lastTransitionTime: <now>, message: '', observedGeneration: 1, reason: NodeUpgrading, status: 'True', type: Progressing}
    - {lastTransitionTime: <now>, message: '', observedGeneration: 1, reason: ReconcileSuccess, status: 'False', type: Degraded}
    currentPhase: NodeUpgrading
    isoImageID: quarterly-upgrade-to-v1-8-1-iso
    nodeUpgradeStatuses:
      harvester-rack-12-node-1: {state: PostDrained}
      harvester-rack-12-node-2: {state: PostDraining}
      harvester-rack-12-node-3: {state: ImagePreloaded}
    phaseTransitionTimestamps:
    - {phase: Initializing, phaseTransitionTimestamp: <time of Initializing>}
    - {phase: Initialized, phaseTransitionTimestamp: <time of Initialized>}
    - {phase: ISODownloading, phaseTransitionTimestamp: <time of ISODownloading>}
    - {phase: ISODownloaded, phaseTransitionTimestamp: <time of ISODownloaded>}
    - {phase: RepoCreating, phaseTransitionTimestamp: <time of RepoCreating>}
    - {phase: RepoCreated, phaseTransitionTimestamp: <time of RepoCreated>}
    - {phase: MetadataPopulating, phaseTransitionTimestamp: <time of MetadataPopulating>}
    - {phase: MetadataPopulated, phaseTransitionTimestamp: <time of MetadataPopulated>}
    - {phase: ImagePreloading, phaseTransitionTimestamp: <time of ImagePreloading>}
    - {phase: ImagePreloaded, phaseTransitionTimestamp: <time of ImagePreloaded>}
    - {phase: ClusterUpgrading, phaseTransitionTimestamp: <time of ClusterUpgrading>}
    - {phase: ClusterUpgraded, phaseTransitionTimestamp: <time of ClusterUpgraded>}
    - {phase: NodeUpgrading, phaseTransitionTimestamp: <time of NodeUpgrading>}
    previousVersion: v1.8.0
    provisionGeneration: 1
    releaseMetadata:
      harvester: v1.8.1
      harvesterChart: 1.8.1
      kubernetes: v1.35.3+rke2r1
      minUpgradableVersion: v1.7.0
      monitoringChart: 109.0.1+up77.9.1
      os: Harvester v1.8.1
      rancher: v2.14.0
    version: {isoChecksum: <ISO checksum>, isoURL: <ISO URL>}
- apiVersion: v1
  data:
    record.json: |
      {
        "format": 1,
        "generation": 1,
        "id": "<plan UID>",
        "image": "quarterly-upgrade-to-v1-8-1-iso",
        "nodes": {
          "harvester-rack-12-node-1": {"bootID": "<first boot of harvester-rack-12-node-1>", "state": "PostDrained", "uid": "<UID of harvester-rack-12-node-1>"},
          "harvester-rack-12-node-2": {"state": "PostDraining", "uid": "<UID of harvester-rack-12-node-2>"},
          "harvester-rack-12-node-3": {}
        },
        "notes": {
          "cluster-upgrade/agent-held-for": "<plan UID>",
          "cluster-upgrade/chart-generation/harvester-crd/1.8.1": "2",
          "cluster-upgrade/chart-generation/harvester/1.8.1": "4",
          "cluster-upgrade/chart-generation/harvester/values": "2",
          "cluster-upgrade/chart-generation/rancher-logging-crd/109.0.1+up4.10.0": "2",
          "cluster-upgrade/chart-generation/rancher-monitoring-crd/109.0.1+up77.9.1": "2",
          "cluster-upgrade/rancher": "current"
        },
        "plan": {"name": "quarterly-upgrade-to-v1-8-1", "uid": "<plan UID>"},
        "release": {
          "harvester": "v1.8.1",
          "harvesterChart": "1.8.1",
          "kubernetes": "v1.35.3+rke2r1",
          "minUpgradableVersion": "v1.7.0",
          "monitoringChart": "109.0.1+up77.9.1",
          "os": "Harvester v1.8.1",
          "rancher": "v2.14.0"
        },
        "repo": "quarterly-upgrade-to-v1-8-1-repo",
        "saved": {
          "chart-paused/harvester": {"group": "management.cattle.io", "kind": "ManagedChart", "name": "harvester", "namespace": "fleet-local", "parents": 1, "path": ["spec", "paused"], "resource": "managedcharts", "version": "v3"},
          "chart-paused/harvester-crd": {"group": "management.cattle.io", "kind": "ManagedChart", "name": "harvester-crd", "namespace": "fleet-local", "parents": 1, "path": ["spec", "paused"], "resource": "managedcharts", "version": "v3"},
          "chart-paused/rancher-logging-crd": {"group": "management.cattle.io", "kind": "ManagedChart", "name": "rancher-logging-crd", "namespace": "fleet-local", "parents": 1, "path": ["spec", "paused"], "resource": "managedcharts", "version": "v3"},
          "chart-paused/rancher-monitoring-crd": {"group": "management.cattle.io", "kind": "ManagedChart", "name": "rancher-monitoring-crd", "namespace": "fleet-local", "parents": 1, "path": ["spec", "paused"], "resource": "managedcharts", "version": "v3"},
          "descheduler": {"group": "harvesterhci.io", "kind": "Addon", "name": "descheduler", "namespace": "kube-system", "path": ["spec", "enabled"], "resource": "addons", "value": "true", "version": "v1beta1"},
          "replica-replenishment-wait-interval": {"group": "longhorn.io", "kind": "Setting", "name": "replica-replenishment-wait-interval", "namespace": "longhorn-system", "path": ["value"], "resource": "settings", "value": "\"600\"", "version": "v1beta2"},
          "upgrade-strategy": {"group": "provisioning.cattle.io", "kind": "Cluster", "name": "local", "namespace": "fleet-local", "parents": 2, "path": ["spec", "rkeConfig", "upgradeStrategy"], "resource": "clusters", "version": "v1"},
          "workload-update-methods": {"group": "management.cattle.io", "kind": "ManagedChart", "name": "harvester", "namespace": "fleet-local", "parents": 2, "path": ["spec", "values", "kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"], "resource": "managedcharts", "version": "v3"}
        },
        "source": "v1.8.0",
        "staleImages": [
          "docker.io/longhornio/longhorn-manager:v1.11.1",
          "docker.io/rancher/fleet-agent:v0.15.0",
          "docker.io/rancher/fleet:v0.15.0",
          "docker.io/rancher/hardened-kubernetes:v1.35.2-rke2r1",
          "docker.io/rancher/harvester-cluster-repo:v1.8.0",
          "docker.io/rancher/harvester-eventrouter:v1.8.0",
          "docker.io/rancher/harvester-load-balancer:v1.8.0",
          "docker.io/rancher/harvester-node-disk-manager:v1.8.0",
          "docker.io/rancher/harvester:v1.8.0",
          "docker.io/rancher/rancher-webhook:v0.10.0",
          "docker.io/rancher/rke2-runtime:v1.35.2-rke2r1",
          "docker.io/rancher/system-agent-installer-rke2:v1.35.2-rke2r1",
          "registry.suse.com/suse/sles/15.7/virt-launcher:1.7.0-1.1"
        ],
        "steps": {
          "cluster-upgrade/apply-cdi-crd": true,
          "cluster-upgrade/check-release-files": true,
          "cluster-upgrade/create-aggregation-secret": true,
          "cluster-upgrade/mark-local-cluster": true,
          "cluster-upgrade/note-fleet-agent": true,
          "cluster-upgrade/note-fleet-api-server": true,
          "cluster-upgrade/note-rancher-version": true,
          "cluster-upgrade/pause-charts": true,
          "cluster-upgrade/pause-harvester-chart-again": true,
          "cluster-upgrade/protect-multus": true,
          "cluster-upgrade/redeploy-fleet-agent": true,
          "cluster-upgrade/refresh-harvester-charts": true,
          "cluster-upgrade/refresh-rancher-charts": true,
          "cluster-upgrade/remove-rancher-repos": true,
          "cluster-upgrade/restore-fleet-api-server": true,
          "cluster-upgrade/set-ingress-class": true,
          "cluster-upgrade/settle-capi-before-rancher": true,
          "cluster-upgrade/suspend-workload-updates": true,
          "cluster-upgrade/sync-registries": true,
          "cluster-upgrade/upgrade-addon-descheduler": true,
          "cluster-upgrade/upgrade-addon-harvester-seeder": true,
          "cluster-upgrade/upgrade-addon-kubeovn-operator": true,
          "cluster-upgrade/upgrade-addon-nvidia-driver-toolkit": true,
          "cluster-upgrade/upgrade-addon-pcidevices-controller": true,
          "cluster-upgrade/upgrade-addon-rancher-logging": true,
          "cluster-upgrade/upgrade-addon-rancher-monitoring": true,
          "cluster-upgrade/upgrade-addon-vm-import-controller": true,
          "cluster-upgrade/upgrade-addons": true,
          "cluster-upgrade/upgrade-cluster-repo": true,
          "cluster-upgrade/upgrade-harvester": true,
          "cluster-upgrade/upgrade-harvester-crd": true,
          "cluster-upgrade/upgrade-logging-crd": true,
          "cluster-upgrade/upgrade-monitoring-crd": true,
          "cluster-upgrade/upgrade-rancher": true,
          "cluster-upgrade/wait-for-addon-crd": true,
          "cluster-upgrade/wait-for-fleet-agent-and-capi": true,
          "cluster-upgrade/wait-for-fleet-bundles": true,
          "cluster-upgrade/wait-for-fleet-cluster": true,
          "cluster-upgrade/wait-for-harvester": true,
          "cluster-upgrade/wait-for-instance-managers": true,
          "cluster-upgrade/wait-for-kubevirt": true,
          "cluster-upgrade/wait-for-longhorn-manager": true,
          "cluster-upgrade/wait-for-rancher-dependencies": true,
          "cluster-upgrade/wait-for-rancher-rollouts": true,
          "cluster-upgrade/wait-for-rancher-version": true,
          "cluster-upgraded": true,
          "committed": true,
          "manifests-skipped": true,
          "manifests-touched": true,
          "rollout-started": true,
          "vms-restored:harvester-rack-12-node-1:0": true
        },
        "stoppedVMs": {"harvester-rack-12-node-1": ["default/retired"], "harvester-rack-12-node-2": ["default/owed"]},
        "version": {
          "isoURL": "<ISO URL>",
          "isoChecksum": "<ISO checksum>"
        },
        "versionName": "v1.8.1"
      }
  kind: ConfigMap
  metadata: {name: harvester-upgrade-record, namespace: harvester-system}
- apiVersion: v1
  data: {harvester-rack-12-node-1: default/retired, harvester-rack-12-node-2: default/owed}
  kind: ConfigMap
  metadata:
    labels: {management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}
    name: quarterly-upgrade-to-v1-8-1-restore-vm
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations: {management.harvesterhci.io/upgrade-id: <plan UID>}
    labels: {management.harvesterhci.io/upgrade-component: repo, management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}
    name: quarterly-upgrade-to-v1-8-1-repo
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
    - {apiVersion: v1, kind: ConfigMap, name: harvester-upgrade-record, uid: <record UID>}
  spec:
    replicas: 2
    selector: {matchLabels: {management.harvesterhci.io/upgrade-component: repo, management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}}
    template:
      metadata: {labels: {management.harvesterhci.io/upgrade-component: repo, management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}}
      spec:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: node-role.harvesterhci.io/witness, operator: DoesNotExist}]}]}
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector: {matchLabels: {management.harvesterhci.io/upgrade-component: repo, management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}}
                topologyKey: kubernetes.io/hostname
              weight: 100
        automountServiceAccountToken: false
        containers:
        - args:
          - repo
          - --iso=/iso/disk.img
          - --listen=$(POD_IP):8080
          - --size=<ISO size>
          - --checksum=<ISO checksum>
          command: [upgrade-toolkit]
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: repo
          ports: [{containerPort: 8080, name: http, protocol: TCP}]
          readinessProbe:
            failureThreshold: 3
            httpGet: {path: /healthz, port: 8080, scheme: HTTP}
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsGroup: 107
            runAsNonRoot: true
            runAsUser: 107
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{mountPath: /tmp, name: scratch}, {mountPath: /iso, name: iso, readOnly: true}]
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        securityContext: {supplementalGroups: [0]}
        terminationGracePeriodSeconds: 30
        volumes:
        - {emptyDir: {}, name: scratch}
        - {name: iso, persistentVolumeClaim: {claimName: quarterly-upgrade-to-v1-8-1-iso, readOnly: true}}

- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {management.harvesterhci.io/report: '{}'}
    labels: {management.harvesterhci.io/upgrade-component: cluster-upgrade, management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}
    name: quarterly-upgrade-to-v1-8-1-cluster-upgrade
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{status: 'True', type: DisruptionTarget}]}
    template:
      metadata:
        labels: {management.harvesterhci.io/upgrade-component: cluster-upgrade, management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1}
      spec:
        containers:
        - args: [cluster-upgrade]
          command: [upgrade-toolkit]
          env:
          - {name: HARVESTER_UPGRADEPLAN_NAME, value: quarterly-upgrade-to-v1-8-1}
          - {name: HARVESTER_UPGRADEPLAN_UID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_WORK, value: cluster-upgrade}
          - {name: HARVESTER_UPGRADE_ID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_REPO_URL, value: 'http://quarterly-upgrade-to-v1-8-1-repo.harvester-system/harvester-iso'}
          - {name: HARVESTER_UPGRADE_SOURCE_VERSION, value: v1.8.0}
          - {name: HARVESTER_UPGRADE_TARGET_VERSION, value: v1.8.1}
          - {name: HARVESTER_UPGRADE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: HARVESTER_UPGRADE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: HARVESTER_UPGRADE_JOB_NAME, valueFrom: {fieldRef: {fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'}}}
          - {name: HARVESTER_UPGRADE_TOOLKIT_IMAGE, value: 'rancher/harvester-upgrade-toolkit:dev'}
          - {name: HARVESTER_UPGRADE_CAPI_WINDOW, value: 500ms}
          - {name: HARVESTER_UPGRADE_NO_HEALING, value: 'false'}
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: apply
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsGroup: 65532
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{mountPath: /tmp, name: scratch}]
        dnsPolicy: ClusterFirst
        restartPolicy: Never
        securityContext: {}
        serviceAccountName: harvester-upgrade-cluster
        terminationGracePeriodSeconds: 30
        tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: kubernetes.io/arch, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        volumes: [{emptyDir: {}, name: scratch}]
    ttlSecondsAfterFinished: 604800
  status:
    completionTime: <now>
    conditions:
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: SuccessCriteriaMet}
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: Complete}
    startTime: <now>
    succeeded: 1
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {management.harvesterhci.io/node: harvester-rack-12-node-1, management.harvesterhci.io/report: '{}'}
    labels:
      management.harvesterhci.io/job-type: pre-drain
      management.harvesterhci.io/node: harvester-rack-12-node-1
      management.harvesterhci.io/upgrade-component: node-upgrade
      management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
    name: quarterly-upgrade-to-v1-8-1-node-upgrade-pre-drain-harves-5eb94
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{status: 'True', type: DisruptionTarget}]}
    template:
      metadata:
        labels:
          management.harvesterhci.io/job-type: pre-drain
          management.harvesterhci.io/node: harvester-rack-12-node-1
          management.harvesterhci.io/upgrade-component: node-upgrade
          management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
      spec:
        containers:
        - args: [pre-drain]
          command: [upgrade-toolkit]
          env:
          - {name: HARVESTER_UPGRADEPLAN_NAME, value: quarterly-upgrade-to-v1-8-1}
          - {name: HARVESTER_UPGRADEPLAN_UID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_WORK, value: pre-drain}
          - {name: HARVESTER_UPGRADE_ID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_REPO_URL, value: 'http://quarterly-upgrade-to-v1-8-1-repo.harvester-system/harvester-iso'}
          - {name: HARVESTER_UPGRADE_SOURCE_VERSION, value: v1.8.0}
          - {name: HARVESTER_UPGRADE_TARGET_VERSION, value: v1.8.1}
          - {name: HARVESTER_UPGRADE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: HARVESTER_UPGRADE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: HARVESTER_UPGRADE_JOB_NAME, valueFrom: {fieldRef: {fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'}}}
          - {name: HARVESTER_UPGRADE_NODE_NAME, value: harvester-rack-12-node-1}
          - {name: HARVESTER_UPGRADE_HOST_ROOT, value: /host}
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: apply
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts: [{mountPath: /tmp, name: scratch}, {mountPath: /host, name: host-root}]
        dnsPolicy: ClusterFirstWithHostNet
        hostIPC: true
        hostNetwork: true
        hostPID: true
        nodeName: harvester-rack-12-node-1
        restartPolicy: Never
        securityContext: {}
        serviceAccountName: harvester-upgrade-node
        terminationGracePeriodSeconds: 1800
        tolerations: [{operator: Exists}]
        volumes:
        - {emptyDir: {}, name: scratch}
        - {hostPath: {path: /, type: Directory}, name: host-root}
    ttlSecondsAfterFinished: 604800
  status:
    completionTime: <now>
    conditions:
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: SuccessCriteriaMet}
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: Complete}
    startTime: <now>
    succeeded: 1
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations:
      management.harvesterhci.io/boot-id: <first boot of harvester-rack-12-node-1>
      management.harvesterhci.io/node: harvester-rack-12-node-1
      management.harvesterhci.io/report: '{"reboot":"Armed","bootID":"<first boot of harvester-rack-12-node-1>"}'
      management.harvesterhci.io/target-os: Harvester v1.8.1
    labels:
      management.harvesterhci.io/job-type: post-drain
      management.harvesterhci.io/node: harvester-rack-12-node-1
      management.harvesterhci.io/upgrade-component: node-upgrade
      management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
    name: quarterly-upgrade-to-v1-8-1-node-upgrade-post-drain-harve-33577
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{status: 'True', type: DisruptionTarget}]}
    template:
      metadata:
        labels:
          management.harvesterhci.io/job-type: post-drain
          management.harvesterhci.io/node: harvester-rack-12-node-1
          management.harvesterhci.io/upgrade-component: node-upgrade
          management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
      spec:
        containers:
        - args: [post-drain]
          command: [upgrade-toolkit]
          env:
          - {name: HARVESTER_UPGRADEPLAN_NAME, value: quarterly-upgrade-to-v1-8-1}
          - {name: HARVESTER_UPGRADEPLAN_UID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_WORK, value: post-drain}
          - {name: HARVESTER_UPGRADE_ID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_REPO_URL, value: 'http://quarterly-upgrade-to-v1-8-1-repo.harvester-system/harvester-iso'}
          - {name: HARVESTER_UPGRADE_SOURCE_VERSION, value: v1.8.0}
          - {name: HARVESTER_UPGRADE_TARGET_VERSION, value: v1.8.1}
          - {name: HARVESTER_UPGRADE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: HARVESTER_UPGRADE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: HARVESTER_UPGRADE_JOB_NAME, valueFrom: {fieldRef: {fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'}}}
          - {name: HARVESTER_UPGRADE_NODE_NAME, value: harvester-rack-12-node-1}
          - {name: HARVESTER_UPGRADE_HOST_ROOT, value: /host}
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: apply
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts: [{mountPath: /tmp, name: scratch}, {mountPath: /host, name: host-root}]
        dnsPolicy: ClusterFirstWithHostNet
        hostIPC: true
        hostNetwork: true
        hostPID: true
        nodeName: harvester-rack-12-node-1
        restartPolicy: Never
        securityContext: {}
        serviceAccountName: harvester-upgrade-node
        terminationGracePeriodSeconds: 1800
        tolerations: [{operator: Exists}]
        volumes:
        - {emptyDir: {}, name: scratch}
        - {hostPath: {path: /, type: Directory}, name: host-root}
    ttlSecondsAfterFinished: 604800
  status:
    completionTime: <now>
    conditions:
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: SuccessCriteriaMet}
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: Complete}
    startTime: <now>
    succeeded: 1
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {management.harvesterhci.io/node: harvester-rack-12-node-1, management.harvesterhci.io/report: '{}'}
    labels:
      management.harvesterhci.io/job-type: restore-vm
      management.harvesterhci.io/node: harvester-rack-12-node-1
      management.harvesterhci.io/upgrade-component: node-upgrade
      management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
    name: quarterly-upgrade-to-v1-8-1-node-upgrade-restore-vm-harve-6be41
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{status: 'True', type: DisruptionTarget}]}
    template:
      metadata:
        labels:
          management.harvesterhci.io/job-type: restore-vm
          management.harvesterhci.io/node: harvester-rack-12-node-1
          management.harvesterhci.io/upgrade-component: node-upgrade
          management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
      spec:
        containers:
        - args: [restore-vm]
          command: [upgrade-toolkit]
          env:
          - {name: HARVESTER_UPGRADEPLAN_NAME, value: quarterly-upgrade-to-v1-8-1}
          - {name: HARVESTER_UPGRADEPLAN_UID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_WORK, value: restore-vm}
          - {name: HARVESTER_UPGRADE_ID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_REPO_URL, value: 'http://quarterly-upgrade-to-v1-8-1-repo.harvester-system/harvester-iso'}
          - {name: HARVESTER_UPGRADE_SOURCE_VERSION, value: v1.8.0}
          - {name: HARVESTER_UPGRADE_TARGET_VERSION, value: v1.8.1}
          - {name: HARVESTER_UPGRADE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: HARVESTER_UPGRADE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: HARVESTER_UPGRADE_JOB_NAME, valueFrom: {fieldRef: {fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'}}}
          - {name: HARVESTER_UPGRADE_NODE_NAME, value: harvester-rack-12-node-1}
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: apply
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsGroup: 65532
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{mountPath: /tmp, name: scratch}]
        dnsPolicy: ClusterFirst
        nodeName: harvester-rack-12-node-1
        restartPolicy: Never
        securityContext: {}
        serviceAccountName: harvester-upgrade-node
        terminationGracePeriodSeconds: 30
        tolerations: [{operator: Exists}]
        volumes: [{emptyDir: {}, name: scratch}]
    ttlSecondsAfterFinished: 604800
  status:
    completionTime: <now>
    conditions:
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: SuccessCriteriaMet}
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: Complete}
    startTime: <now>
    succeeded: 1
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations: {management.harvesterhci.io/node: harvester-rack-12-node-2, management.harvesterhci.io/report: '{}'}
    labels:
      management.harvesterhci.io/job-type: pre-drain
      management.harvesterhci.io/node: harvester-rack-12-node-2
      management.harvesterhci.io/upgrade-component: node-upgrade
      management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
    name: quarterly-upgrade-to-v1-8-1-node-upgrade-pre-drain-harves-ad1b3
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{status: 'True', type: DisruptionTarget}]}
    template:
      metadata:
        labels:
          management.harvesterhci.io/job-type: pre-drain
          management.harvesterhci.io/node: harvester-rack-12-node-2
          management.harvesterhci.io/upgrade-component: node-upgrade
          management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
      spec:
        containers:
        - args: [pre-drain]
          command: [upgrade-toolkit]
          env:
          - {name: HARVESTER_UPGRADEPLAN_NAME, value: quarterly-upgrade-to-v1-8-1}
          - {name: HARVESTER_UPGRADEPLAN_UID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_WORK, value: pre-drain}
          - {name: HARVESTER_UPGRADE_ID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_REPO_URL, value: 'http://quarterly-upgrade-to-v1-8-1-repo.harvester-system/harvester-iso'}
          - {name: HARVESTER_UPGRADE_SOURCE_VERSION, value: v1.8.0}
          - {name: HARVESTER_UPGRADE_TARGET_VERSION, value: v1.8.1}
          - {name: HARVESTER_UPGRADE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: HARVESTER_UPGRADE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: HARVESTER_UPGRADE_JOB_NAME, valueFrom: {fieldRef: {fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'}}}
          - {name: HARVESTER_UPGRADE_NODE_NAME, value: harvester-rack-12-node-2}
          - {name: HARVESTER_UPGRADE_HOST_ROOT, value: /host}
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: apply
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts: [{mountPath: /tmp, name: scratch}, {mountPath: /host, name: host-root}]
        dnsPolicy: ClusterFirstWithHostNet
        hostIPC: true
        hostNetwork: true
        hostPID: true
        nodeName: harvester-rack-12-node-2
        restartPolicy: Never
        securityContext: {}
        serviceAccountName: harvester-upgrade-node
        terminationGracePeriodSeconds: 1800
        tolerations: [{operator: Exists}]
        volumes:
        - {emptyDir: {}, name: scratch}
        - {hostPath: {path: /, type: Directory}, name: host-root}
    ttlSecondsAfterFinished: 604800
  status:
    completionTime: <now>
    conditions:
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: SuccessCriteriaMet}
    - {lastTransitionTime: <now>, reason: CompletionsReached, status: 'True', type: Complete}
    startTime: <now>
    succeeded: 1
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations:
      management.harvesterhci.io/boot-id: <first boot of harvester-rack-12-node-2>
      management.harvesterhci.io/node: harvester-rack-12-node-2
      management.harvesterhci.io/report: '{"step":"write-os"}'
      management.harvesterhci.io/target-os: Harvester v1.8.1
    labels:
      management.harvesterhci.io/job-type: post-drain
      management.harvesterhci.io/node: harvester-rack-12-node-2
      management.harvesterhci.io/upgrade-component: node-upgrade
      management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
    name: quarterly-upgrade-to-v1-8-1-node-upgrade-post-drain-harve-0e240
    namespace: harvester-system
    ownerReferences:
    - apiVersion: management.harvesterhci.io/v1beta1
      controller: true
      kind: UpgradePlan
      name: quarterly-upgrade-to-v1-8-1
      uid: <plan UID>
  spec:
    podFailurePolicy:
      rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{status: 'True', type: DisruptionTarget}]}
    template:
      metadata:
        labels:
          management.harvesterhci.io/job-type: post-drain
          management.harvesterhci.io/node: harvester-rack-12-node-2
          management.harvesterhci.io/upgrade-component: node-upgrade
          management.harvesterhci.io/upgrade-plan: quarterly-upgrade-to-v1-8-1
      spec:
        containers:
        - args: [post-drain]
          command: [upgrade-toolkit]
          env:
          - {name: HARVESTER_UPGRADEPLAN_NAME, value: quarterly-upgrade-to-v1-8-1}
          - {name: HARVESTER_UPGRADEPLAN_UID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_WORK, value: post-drain}
          - {name: HARVESTER_UPGRADE_ID, value: <plan UID>}
          - {name: HARVESTER_UPGRADE_REPO_URL, value: 'http://quarterly-upgrade-to-v1-8-1-repo.harvester-system/harvester-iso'}
          - {name: HARVESTER_UPGRADE_SOURCE_VERSION, value: v1.8.0}
          - {name: HARVESTER_UPGRADE_TARGET_VERSION, value: v1.8.1}
          - {name: HARVESTER_UPGRADE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: HARVESTER_UPGRADE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: HARVESTER_UPGRADE_JOB_NAME, valueFrom: {fieldRef: {fieldPath: 'metadata.labels[''batch.kubernetes.io/job-name'']'}}}
          - {name: HARVESTER_UPGRADE_NODE_NAME, value: harvester-rack-12-node-2}
          - {name: HARVESTER_UPGRADE_HOST_ROOT, value: /host}
          image: rancher/harvester-upgrade-toolkit:dev
          imagePullPolicy: IfNotPresent
          name: apply
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts: [{mountPath: /tmp, name: scratch}, {mountPath: /host, name: host-root}]
        dnsPolicy: ClusterFirstWithHostNet
        hostIPC: true
        hostNetwork: true
        hostPID: true
        nodeName: harvester-rack-12-node-2
        restartPolicy: Never
        securityContext: {}
        serviceAccountName: harvester-upgrade-node
        terminationGracePeriodSeconds: 1800
        tolerations: [{operator: Exists}]
        volumes:
        - {emptyDir: {}, name: scratch}
        - {hostPath: {path: /, type: Directory}, name: host-root}
    ttlSecondsAfterFinished: 604800
  status: {active: 1, startTime: <now>}

# What the pre-flight checks and the webhook read. A user of `kubectl upgradeplan check` needs the same.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harvester-upgrade-checks
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods, resourcequotas]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # Each kubelet's disk usage, configuration and clock.
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  # The health of the cluster's components.
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [longhorn-manager]
    verbs: [get]
  - apiGroups: [cdi.kubevirt.io]
    resources: [cdis]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [management.harvesterhci.io]
    resources: [upgradeplans, versions]
    verbs: [get, list]
  - apiGroups: [harvesterhci.io]
    resources: [addons, schedulevmbackups, settings, upgradelogs, upgrades, versions, virtualmachinebackups, virtualmachineimages]
    verbs: [get, list]
  - apiGroups: [provisioning.cattle.io, cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get]
  - apiGroups: [rke.cattle.io]
    resources: [rkecontrolplanes]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list]
  - apiGroups: [management.cattle.io]
    resources: [managedcharts]
    verbs: [list]
  - apiGroups: [fleet.cattle.io]
    resources: [bundles]
    verbs: [list]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [list]
  - apiGroups: [kubevirt.io]
    resources: [kubevirts]
    verbs: [get]
  - apiGroups: [longhorn.io]
    resources: [backingimagemanagers, backingimages, engineimages, instancemanagers, nodes, replicas, settings, volumes]
    verbs: [list]
  # Only the webhook watches.
  - apiGroups: [kubevirt.io, longhorn.io]
    resources: [virtualmachines, virtualmachineinstances, volumes]
    verbs: [watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  - apiGroups: [whereabouts.cni.cncf.io]
    resources: [ippools]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [harvester-upgrade-record]
    verbs: [get]
  # Tells a kind that is not installed from one that an API server has yet to load.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Only its labels are read.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [local-kubeconfig]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harvester-upgrade-checks
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: harvester-upgrade-checks
subjects:
  - kind: ServiceAccount
    namespace: harvester-system
    name: harvester-upgrade-manager
{{- /*
Creating a pod is for the dry run that tries pod security. Listing Secrets is for the metadata of
Helm's release records and of Rancher's machine plans.
*/}}
{{- $tryPod := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "create") }}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "list") }}
{{- range $namespace, $rules := dict "harvester-system" (list $tryPod) "cattle-system" (list $tryPod $secrets) "cattle-fleet-system" (list $secrets) "fleet-local" (list $secrets) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-checks
  namespace: {{ $namespace }}
  labels:
    {{- include "upgrade-manager.labels" $ | nindent 4 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-checks
  namespace: {{ $namespace }}
  labels:
    {{- include "upgrade-manager.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: harvester-upgrade-checks
subjects:
  - kind: ServiceAccount
    namespace: harvester-system
    name: harvester-upgrade-manager
{{- end }}

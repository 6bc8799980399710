# What the pre-flight checks and the webhook read. A user of `kubectl upgradeplan check` needs the same.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harvester-upgrade-checks
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods, resourcequotas], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # Each kubelet's disk usage, configuration and clock.
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  # The health of the cluster's components.
  - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list]}
  - {apiGroups: [cdi.kubevirt.io], resources: [cdis], resourceNames: [cdi], verbs: [get]}
  - {apiGroups: [management.harvesterhci.io], resources: [upgradeplans, versions], verbs: [get, list]}
  - {apiGroups: [harvesterhci.io], resources: [settings], verbs: [get, list]}
  - {apiGroups: [harvesterhci.io], resources: [addons, schedulevmbackups, virtualmachinebackups], verbs: [list]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [list]}
  - {apiGroups: [whereabouts.cni.cncf.io], resources: [ippools], verbs: [list]}
  # Tells a kind that is not installed from one that an API server has yet to load.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  # Only the webhook watches.
  - {apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [watch]}
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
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
{{- range $namespace, $rules := include "upgrade-manager.namespacedCheckRules" . | fromYaml }}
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

{{- /*
Creating a pod is for the dry run that tries pod security. Listing Secrets is for the metadata of
Helm's release records and of Rancher's machine plans. Of local-kubeconfig, only the labels are read.
*/}}
{{- define "upgrade-manager.namespacedCheckRules" }}
harvester-system:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [harvester-upgrade-record], verbs: [get]}
  - {apiGroups: [harvesterhci.io], resources: [versions, virtualmachineimages], verbs: [get, list]}
  - {apiGroups: [harvesterhci.io], resources: [upgradelogs, upgrades], verbs: [list]}
  - {apiGroups: [kubevirt.io], resources: [kubevirts], resourceNames: [kubevirt], verbs: [get]}
cattle-system:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [list]}
cattle-fleet-system:
  - {apiGroups: [""], resources: [secrets], verbs: [list]}
fleet-local:
  - {apiGroups: [""], resources: [secrets], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [local-kubeconfig], verbs: [get]}
  - {apiGroups: [provisioning.cattle.io, cluster.x-k8s.io], resources: [clusters], resourceNames: [local], verbs: [get]}
  - {apiGroups: [rke.cattle.io], resources: [rkecontrolplanes], resourceNames: [local], verbs: [get]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list]}
  - {apiGroups: [management.cattle.io], resources: [managedcharts], verbs: [list]}
  - {apiGroups: [fleet.cattle.io], resources: [bundles], verbs: [list]}
longhorn-system:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [longhorn-manager], verbs: [get]}
  - apiGroups: [longhorn.io]
    resources: [backingimagemanagers, backingimages, engineimages, instancemanagers, nodes, replicas, settings, volumes]
    verbs: [list]
  - {apiGroups: [longhorn.io], resources: [volumes], verbs: [watch]}
default:
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- end }}

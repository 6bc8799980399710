{{- /*
What the controllers use. Whoever can create Jobs in harvester-system can run as any of its
ServiceAccounts, so these rules guard against mistakes, not against a manager that was taken over.
*/ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harvester-upgrade-manager
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [management.harvesterhci.io]
    resources: [upgradeplans]
    verbs: [get, list, watch, patch]
  - apiGroups: [management.harvesterhci.io]
    resources: [upgradeplans/status]
    verbs: [patch]
  - apiGroups: [management.harvesterhci.io]
    resources: [versions]
    verbs: [get]
  - apiGroups: [harvesterhci.io]
    resources: [settings]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [harvesterhci.io]
    resources: [schedulevmbackups]
    verbs: [get, list, patch]
  # Whether the VMs that the upgrade stopped run again.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [get]
  # The upgrade's Jobs and pods are in two namespaces, and one watch covers both.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
{{- range $namespace, $rules := include "upgrade-manager.namespacedRules" . | fromYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-manager
  namespace: {{ $namespace }}
  labels:
    {{- include "upgrade-manager.labels" $ | nindent 4 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-manager
  namespace: {{ $namespace }}
  labels:
    {{- include "upgrade-manager.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harvester-upgrade-manager}
subjects:
  - {kind: ServiceAccount, namespace: harvester-system, name: harvester-upgrade-manager}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harvester-upgrade-manager
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: harvester-upgrade-manager}
subjects:
  - {kind: ServiceAccount, namespace: harvester-system, name: harvester-upgrade-manager}

{{- define "upgrade-manager.namespacedRules" }}
harvester-system:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [harvester-upgrade-manager], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [harvester-upgrade-record], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [harvester-upgrade-history], verbs: [patch]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [services/proxy, pods, pods/log, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, create, patch]}
  - {apiGroups: [harvesterhci.io], resources: [virtualmachineimages], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [harvesterhci.io], resources: [versions], verbs: [get]}
  - {apiGroups: [harvesterhci.io], resources: [upgrades], verbs: [list, watch]}
cattle-system:
  - {apiGroups: [upgrade.cattle.io], resources: [plans], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
fleet-local:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch]}
  - {apiGroups: [provisioning.cattle.io], resources: [clusters], resourceNames: [local], verbs: [get, list, watch, patch]}
  - {apiGroups: [rke.cattle.io], resources: [rkecontrolplanes], resourceNames: [local], verbs: [get, list, watch, patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], resourceNames: [local], verbs: [get]}
  # Those whose fields cluster-upgrade changes, for the manager to put back.
  - apiGroups: [management.cattle.io]
    resources: [managedcharts]
    resourceNames: [harvester, harvester-crd, rancher-logging-crd, rancher-monitoring-crd]
    verbs: [get, patch]
longhorn-system:
  - {apiGroups: [longhorn.io], resources: [volumes, engines, replicas, instancemanagers], verbs: [list, watch]}
  - {apiGroups: [longhorn.io], resources: [engines], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, delete]}
  - {apiGroups: [longhorn.io], resources: [settings], resourceNames: [replica-replenishment-wait-interval], verbs: [get, patch]}
  - {apiGroups: [longhorn.io], resources: [settings], resourceNames: [node-drain-policy], verbs: [get]}
kube-system:
  - {apiGroups: [harvesterhci.io], resources: [addons], resourceNames: [descheduler], verbs: [get, patch]}
default:
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
{{- end }}

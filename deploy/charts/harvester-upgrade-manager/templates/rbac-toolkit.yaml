{{- /*
A pod's token dies with its ServiceAccount, and one made anew does not revive it. So the accounts
outlast the release, without their rights, and a running Job goes on once it is installed again.
*/ -}}
# cluster-upgrade runs Helm on Rancher's chart, which grants cluster-admin. Only a holder of that
# role may grant it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: harvester-upgrade-cluster
  namespace: harvester-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harvester-upgrade-cluster
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: harvester-upgrade-cluster, namespace: harvester-system}
---
# pre-drain, post-drain, single-node-upgrade and restore-vm.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: harvester-upgrade-node
  namespace: harvester-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harvester-upgrade-node
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  # Consent to stop VMs, and waived volumes.
  - apiGroups: [management.harvesterhci.io]
    resources: [upgradeplans]
    verbs: [get, watch]
  # The draining label, migration targets and the kubelet's version.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # The VMs' pods, and why a migration is stuck or has failed.
  - apiGroups: [""]
    resources: [events, pods, resourcequotas]
    verbs: [list]
  - apiGroups: [kubevirt.io]
    resources: [kubevirts, virtualmachines]
    verbs: [get]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances, virtualmachineinstancemigrations]
    verbs: [get, list, watch]
  # A migration to an upgraded node is withdrawn if the scheduler refuses that node.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstancemigrations]
    verbs: [create, delete]
  - apiGroups: [subresources.kubevirt.io]
    resources: [virtualmachines/start, virtualmachines/stop]
    verbs: [update]
  - apiGroups: [subresources.kubevirt.io]
    resources: [healthz]
    verbs: [list]
  # A single node waits for Fleet before RKE2 restarts.
  - apiGroups: [fleet.cattle.io]
    resources: [bundles]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harvester-upgrade-node
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: harvester-upgrade-node}
subjects:
  - {kind: ServiceAccount, name: harvester-upgrade-node, namespace: harvester-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-node
  namespace: harvester-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  # The record, the pod's kept log, and the list of VMs to start again, whose name follows the plan's.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, watch, create, patch]
  # The report on the pod's own Job.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-node
  namespace: longhorn-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [longhorn.io]
    resources: [volumes, engines, replicas]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-node
  namespace: fleet-local
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  # A single node asks Rancher for the new RKE2 itself.
  - apiGroups: [provisioning.cattle.io]
    resources: [clusters]
    resourceNames: [local]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-node
  namespace: default
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  # Events about a plan, which has no namespace, live here.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- range list "harvester-system" "longhorn-system" "fleet-local" "default" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-node
  namespace: {{ . }}
  labels: {{- include "upgrade-manager.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harvester-upgrade-node}
subjects:
  - {kind: ServiceAccount, name: harvester-upgrade-node, namespace: harvester-system}
{{- end }}
---
# The pods of system-upgrade-controller's Plans work on the host, and only report and keep their logs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: harvester-upgrade-host
  namespace: cattle-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-host
  namespace: cattle-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-host
  namespace: cattle-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harvester-upgrade-host}
subjects:
  - {kind: ServiceAccount, name: harvester-upgrade-host, namespace: cattle-system}
---
# inspect-host asks the record whose turn it is, as the steps that it tries will.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-host
  namespace: harvester-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [harvester-upgrade-record]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-host
  namespace: harvester-system
  labels: {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harvester-upgrade-host}
subjects:
  - {kind: ServiceAccount, name: harvester-upgrade-host, namespace: cattle-system}

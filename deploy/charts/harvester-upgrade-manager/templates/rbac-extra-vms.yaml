# The check vm-quota reads the quotas of the VMs' namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harvester-upgrade-checks-quotas
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harvester-upgrade-checks-quotas
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: harvester-upgrade-checks-quotas}
subjects:
  - {kind: ServiceAccount, name: harvester-upgrade-manager, namespace: harvester-system}

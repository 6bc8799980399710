# The checks and the node phase name the budgets that hold a drain.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harvester-upgrade-checks-rancher
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harvester-upgrade-checks-rancher
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: harvester-upgrade-checks-rancher}
subjects:
  - {kind: ServiceAccount, namespace: harvester-system, name: harvester-upgrade-manager}

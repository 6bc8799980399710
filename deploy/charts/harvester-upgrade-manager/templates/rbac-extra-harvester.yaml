# The charts check tells the logging operator of an UpgradeLog from one that has outlived it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-checks-logs
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - {apiGroups: [harvesterhci.io], resources: [upgradelogs], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-checks-logs
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harvester-upgrade-checks-logs}
subjects:
  - {kind: ServiceAccount, namespace: harvester-system, name: harvester-upgrade-manager}

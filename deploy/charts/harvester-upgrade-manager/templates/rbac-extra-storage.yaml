# What Longhorn reports of itself, and the settings that decide whether a drain can end.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harvester-upgrade-checks
  namespace: longhorn-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
rules:
  - {apiGroups: [longhorn.io], resources: [engineimages, settings], verbs: [list]}
  - {apiGroups: [longhorn.io], resources: [settings], resourceNames: [node-drain-policy], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [longhorn-manager], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harvester-upgrade-checks
  namespace: longhorn-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harvester-upgrade-checks}
subjects:
  - {kind: ServiceAccount, namespace: harvester-system, name: harvester-upgrade-manager}

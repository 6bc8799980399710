apiVersion: v1
kind: ServiceAccount
metadata:
  name: harvester-upgrade-manager
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}

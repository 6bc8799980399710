{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: harvester-upgrade-manager-metrics
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    {{- include "upgrade-manager.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: 8080
{{- else if or .Values.metrics.serviceMonitor.enabled .Values.metrics.prometheusRule.enabled }}
{{- fail "metrics.serviceMonitor and metrics.prometheusRule need metrics.enabled" }}
{{- end }}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: harvester-upgrade-manager
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "upgrade-manager.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
{{- end }}

{{- if .Values.bootstrapPassword }}
# Helm 4 watches a hook until it is ready.
apiVersion: v1
kind: Secret
metadata:
  name: bootstrap-secret
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
stringData:
  bootstrapPassword: {{ .Values.bootstrapPassword | quote }}
{{- end }}

{{- if .Values.broken }}{{ fail (print "cannot use " .Values.bootstrapPassword) }}{{ end }}
{{- if .Values.misshapen }}{{ .Values.misshapen.key.inner }}{{ end }}
{{- if eq .Release.Name "rancher" }}
# The real Rancher writes this setting when it starts.
apiVersion: management.cattle.io/v3
kind: Setting
metadata:
  name: server-version
  {{- if .Values.label }}
  labels: {invalid: {{ .Values.bootstrapPassword | quote }}}
  {{- end }}
value: {{ .Values.rancherImageTag | default (.Values.image).tag }}
{{- end }}

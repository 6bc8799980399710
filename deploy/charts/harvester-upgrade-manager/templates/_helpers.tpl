{{/* Selects the manager's pods. */}}
{{- define "upgrade-manager.selectorLabels" -}}
app.kubernetes.io/name: harvester-upgrade-manager
{{- end }}

{{- define "upgrade-manager.labels" -}}
{{ include "upgrade-manager.selectorLabels" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "upgrade-manager.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

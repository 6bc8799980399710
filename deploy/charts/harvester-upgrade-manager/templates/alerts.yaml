{{- if .Values.metrics.prometheusRule.enabled }}
{{- $page := .Values.metrics.prometheusRule.runbookURL }}
{{- /* Prometheus fills these in, not Helm. */}}
{{- $plan := "{{ $labels.plan }}" }}
{{- $reason := "{{ $labels.reason }}" }}
{{- $node := "{{ $labels.node }}" }}
{{- $anchor := "{{ $labels.reason | toLower }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: harvester-upgrade-manager
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
    {{- with .Values.metrics.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    # Every replica reports the same, so each rule takes the maximum over them.
    - name: harvester-upgrade
      rules:
        - alert: HarvesterUpgradeStalled
          expr: max by (plan, reason) (harvester_upgrade_plan_stalled) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: 'Upgrade {{ $plan }} is stalled on {{ $reason }}'
            description: 'kubectl upgradeplan status names the blocker and its remedy. See {{ $page }}#{{ $anchor }}'
            runbook_url: '{{ $page }}#stalled'
        - alert: HarvesterUpgradeFailed
          expr: max by (plan) (harvester_upgrade_plan_phase{phase="Failed"}) and on (plan) (harvester_upgrade_plan_current == 1)
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: 'Upgrade {{ $plan }} has failed'
            description: 'kubectl upgradeplan status gives the cause, and kubectl upgradeplan retry tries again.'
            runbook_url: '{{ $page }}#failed'
        - alert: HarvesterUpgradeLeftUnfinished
          expr: max by (plan, reason) (harvester_upgrade_blocker_age_seconds{reason="HeldForResume"}) > 4 * 3600
          labels:
            severity: critical
          annotations:
            summary: 'Upgrade {{ $plan }} left the cluster between releases more than four hours ago'
            description: 'kubectl upgradeplan retry finishes the upgrade.'
            runbook_url: '{{ $page }}#{{ $anchor }}'
        - alert: HarvesterUpgradeLeftPaused
          expr: max by (plan, reason, node) (harvester_upgrade_blocker_age_seconds{reason="NodePaused"}) > 24 * 3600
          labels:
            severity: info
          annotations:
            summary: 'Upgrade {{ $plan }} has been paused at node {{ $node }} for more than a day'
            description: 'kubectl upgradeplan resume {{ $node }} lets it go on.'
            runbook_url: '{{ $page }}#{{ $anchor }}'
{{- end }}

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
        - alert: HarvesterUpgradeAwaitsApproval
          expr: max by (plan, reason, node) (harvester_upgrade_blockers{reason=~"Prepared|PlanPaused|NodePaused"}) > 0
          for: 1m
          labels:
            severity: info
          annotations:
            summary: 'Upgrade {{ $plan }} awaits approval ({{ $reason }})'
            description: 'kubectl upgradeplan status says what comes next, and kubectl upgradeplan resume {{ $node }} lets it go on.'
            runbook_url: '{{ $page }}#{{ $anchor }}'
        - alert: HarvesterUpgradeSucceeded
          expr: max by (plan) (harvester_upgrade_plan_phase{phase="Succeeded"}) and on (plan) (time() - harvester_upgrade_plan_end_timestamp_seconds < 3600)
          labels:
            severity: info
          annotations:
            summary: 'Upgrade {{ $plan }} has succeeded'
            description: 'kubectl upgradeplan report {{ $plan }} says what it did, and what the closing health check found.'
        # A drain moves the manager, and a single node's reboot takes it away for some minutes.
        - alert: HarvesterUpgradeManagerAbsent
          expr: absent(harvester_upgrade_plans_readable == 1)
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: 'No upgrade manager has reported on the plans for 15 minutes'
            description: 'An upgrade stands still without one, and the other alerts cannot fire. See kubectl -n harvester-system get pods -l app.kubernetes.io/name=harvester-upgrade-manager'
{{- end }}

package project

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChartPassesPatienceHealingAndMetrics(t *testing.T) {
	args := func(values string) []string { return renderDeployment(t, values).Spec.Template.Spec.Containers[0].Args }
	const metrics = "--metrics-address=$(POD_IP):8080"
	assert.Subset(t, args("replicas=2"), []string{"--patience=30m", "--heal=true", metrics})
	changed := args("patience=2h,healing=false,metrics.enabled=false")
	assert.Subset(t, changed, []string{"--patience=2h", "--heal=false"})
	assert.NotContains(t, changed, metrics)
}

func TestChartNeedsThePrometheusOperatorOnlyOnRequest(t *testing.T) {
	output, err := helm(t, "template")
	require.NoError(t, err, output)
	assert.NotContains(t, output, "monitoring.coreos.com")

	const monitored = "--set=metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true"
	output, err = helm(t, "template", monitored, "--set=metrics.prometheusRule.runbookURL=https://docs.example/t,metrics.serviceMonitor.labels.team=ops")
	require.NoError(t, err, output)
	for _, text := range []string{
		"kind: ServiceMonitor", "team: ops", "https://docs.example/t#stalled", "https://docs.example/t#failed",
		"https://docs.example/t#{{ $labels.reason | toLower }}",
		"alert: HarvesterUpgradeAwaitsApproval", "alert: HarvesterUpgradeManagerAbsent", "kubectl upgradeplan report {{ $labels.plan }} ",
	} {
		assert.Contains(t, output, text)
	}

	output, err = helm(t, "template", monitored, "--set=metrics.enabled=false")
	require.Error(t, err)
	assert.Contains(t, output, "need metrics.enabled")
}

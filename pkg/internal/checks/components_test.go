package checks

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

func TestSystemWorkloads(t *testing.T) {
	const unavailable = `spec: {replicas: 2}, status: {availableReplicas: 1, conditions: [{type: Available, status: "False"}]}`
	for name, c := range map[string]struct {
		deployment, daemonSet string
		want                  Severity
	}{
		"needed, and down":      {deployment: `metadata: {namespace: cattle-system, name: rancher}, spec: {replicas: 3}`, want: Blocker},
		"needed, and short":     {deployment: `metadata: {namespace: cattle-system, name: rancher}, ` + unavailable, want: Warning},
		"another scaled to 0":   {deployment: `metadata: {namespace: kube-system, name: dns}, spec: {replicas: 0}`},
		"a stuck rollout":       {deployment: `metadata: {namespace: kube-system}, status: {conditions: [{type: Progressing, status: "False"}]}`, want: Warning},
		"a user's":              {deployment: `metadata: {namespace: default}, ` + unavailable},
		"the repo":              {deployment: `metadata: {namespace: harvester-system, labels: {management.harvesterhci.io/upgrade-plan: p}}, ` + unavailable},
		"a DaemonSet short":     {daemonSet: `metadata: {namespace: kube-system}, status: {desiredNumberScheduled: 3, numberAvailable: 2}`, want: Warning},
		"a DaemonSet all there": {daemonSet: `metadata: {namespace: kube-system}, status: {desiredNumberScheduled: 3, numberAvailable: 3}`},
	} {
		var s snapshot
		require.NoError(t, yaml.Unmarshal([]byte("[{"+c.deployment+"}]"), &s.deployments), name)
		require.NoError(t, yaml.Unmarshal([]byte("[{"+c.daemonSet+"}]"), &s.daemonSets), name)
		var got Severity
		for _, finding := range checkSystemWorkloads(&s) {
			got += finding.Severity
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestTheEndBlamesOnlyWhatWasHealthyAndCannotHealByItself(t *testing.T) {
	var s snapshot
	require.NoError(t, yaml.Unmarshal([]byte(`[{metadata: {labels: &managed {harvesterhci.io/managed: "true"}}}, {metadata: {labels: *managed}}]`), &s.nodes))
	s.Plan = &v1beta1.UpgradePlan{}
	report := func(stage Stage, robustness ...string) Report {
		s.Stage, s.volumes = stage, nil
		for i, state := range robustness {
			volume := &foreign.Volume{}
			volume.Name, volume.Spec.NumberOfReplicas, volume.Status.Robustness = fmt.Sprint("volume-", i), 2, state
			s.volumes = append(s.volumes, volume)
		}
		findings := check{name: "volume-health", run: checkVolumeHealth}.evaluate(&s)
		return Report{Findings: findings, health: findings}
	}
	before := report(Initialize, "faulted", "healthy", "healthy", "degraded")
	broken := report(End, "faulted", "faulted", "degraded", "faulted").NewSince(before.Unhealthy())
	require.Len(t, broken, 2)
	assert.Equal(t, "volume-1", broken[0].Object.Name)
	assert.Equal(t, "volume-3", broken[1].Object.Name)
}

func TestAPlanThatSkipsTheChecksStillNotesWhatIsUnhealthy(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		items := ""
		if strings.HasSuffix(r.URL.Path, "/deployments") {
			items = `{"metadata": {"namespace": "cattle-system", "name": "rancher"}}`
		}
		_, _ = io.WriteString(w, `{"items": [`+items+`]}`)
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	plan := &v1beta1.UpgradePlan{}
	plan.Annotations = map[string]string{options.SkipWebhook.Key: "true"}

	report := Run(t.Context(), client, Request{Plan: plan, Stage: Initialize})
	assert.Contains(t, report.Unhealthy(), "system-workloads Deployment cattle-system/rancher down")
	assert.Contains(t, report.Skipped, "system-workloads")
	assert.NotContains(t, report.Findings.String(), "system-workloads")
}

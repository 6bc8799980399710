package sandbox

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

func TestScenarioReachesTheClusterAndARefusalTheReport(t *testing.T) {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "helm"} {
		testenv.Program(t, program)
	}
	ctx := t.Context()
	described, err := scenario.Parse([]byte(`{plan: {restoreVM: true}, planAnnotations: {a: b}, hosts: {"*": {diskUsedPercent: 100}}}`), 1)
	require.NoError(t, err)
	s, err := Start(ctx, Options{Dir: t.TempDir(), BinDir: testenv.Binaries(t), Scenario: described, Without: []string{managerPart}})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = s.Stop() })
	require.Empty(t, s.PodRuns())

	require.NoError(t, s.CreatePlan(ctx, "plan"))
	plan, err := s.dynamic.Resource(plans).Get(ctx, "plan", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, map[string]any{"version": "v1.8.0", "restoreVM": true}, plan.Object["spec"])
	require.Equal(t, map[string]string{"a": "b"}, plan.GetAnnotations())

	require.NoError(t, s.RestartAPIServer(ctx))
	admin := kubernetes.NewForConfigOrDie(s.Config()).CoreV1()
	summary := admin.RESTClient().Get().AbsPath("/api/v1/nodes/node-1/proxy/stats/summary")
	body, err := summary.DoRaw(ctx)
	require.NoError(t, err)
	require.Contains(t, string(body), `"availableBytes":0`)
	powerOn := s.Host("node-1").PowerOff()
	require.True(t, apierrors.IsServiceUnavailable(summary.Do(ctx).Error()))
	powerOn()

	token, err := admin.ServiceAccounts("default").CreateToken(ctx, "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(s.front.Config(token.Status.Token)).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	require.True(t, apierrors.IsForbidden(err))

	report, err := s.Stop()
	require.NoError(t, err)
	require.Len(t, report.Violations, 1)
	require.Contains(t, report.Violations[0].Message, `cannot list resource "nodes"`)
	content, err := os.ReadFile(s.path(reportFile))
	require.NoError(t, err)
	var written Report
	require.NoError(t, json.Unmarshal(content, &written))
	require.Equal(t, report, written)
}

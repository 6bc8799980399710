package project

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// embeddedChart unpacks the chart that programs carry, so that a file left out of it fails the tests.
func embeddedChart(t *testing.T) string {
	chart, err := fs.Sub(deploy.Charts, "charts/harvester-upgrade-manager")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, chart))
	return dir
}

func helm(t *testing.T, args ...string) (string, error) {
	command := exec.Command(testenv.Program(t, "helm"), append(args, embeddedChart(t))...)
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "none"))
	output, err := command.CombinedOutput()
	return string(output), err
}

func renderDeployment(t *testing.T, values string) appsv1.Deployment {
	output, err := helm(t, "template", "--show-only=templates/deployment.yaml", "--set="+values)
	require.NoError(t, err, output)
	var deployment appsv1.Deployment
	require.NoError(t, yaml.UnmarshalStrict([]byte(output), &deployment))
	return deployment
}

func TestChartPassesLint(t *testing.T) {
	for _, values := range []string{"webhook.enabled=true", "webhook.enabled=false,replicas=0", "global.cattle.clusterId=local"} {
		output, err := helm(t, "lint", "--strict", "--set="+values)
		assert.NoError(t, err, output)
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	for values, named := range map[string]string{
		"replicas=-1":                    "replicas",
		"replicas=two":                   "replicas",
		"replica=1":                      "replica",
		"logLevel=loud":                  "logLevel",
		"capiWindow=30":                  "capiWindow",
		"capiWindow=soon":                "capiWindow",
		"image.repository=":              "repository",
		"image.repository=toolkit:v1":    "repository",
		"image.tag=v1+build":             "tag",
		"image.pullPolicy=Sometimes":     "pullPolicy",
		"webhook.enabled=maybe":          "enabled",
		"resources.request.memory=128Mi": "request",
		"extraArgs=--one":                "extraArgs",
	} {
		t.Run(values, func(t *testing.T) {
			output, err := helm(t, "template", "--set="+values)
			require.Error(t, err)
			assert.Contains(t, output, "schema")
			assert.Contains(t, output, named)
		})
	}
}

func TestChartPassesValuesToTheManager(t *testing.T) {
	deployment := renderDeployment(t, "image.repository=mirror.example:5000/toolkit,image.tag=v9,replicas=3,"+
		"logLevel=debug,capiWindow=1m30s,extraArgs={--extra=a: b},resources.limits.memory=1Gi")
	manager := deployment.Spec.Template.Spec.Containers[0]
	assert.EqualValues(t, 3, *deployment.Spec.Replicas)
	assert.Equal(t, "mirror.example:5000/toolkit:v9", manager.Image)
	assert.Equal(t, "1Gi", manager.Resources.Limits.Memory().String())
	assert.Subset(t, manager.Args, []string{"--toolkit-image=" + manager.Image, "--log-level=debug", "--capi-window=1m30s", "--extra=a: b"})
}

func TestChartNeedsACertificateOnlyForTheWebhook(t *testing.T) {
	off := renderDeployment(t, "webhook.enabled=false").Spec.Template.Spec
	assert.Contains(t, off.Containers[0].Env, corev1.EnvVar{Name: "ENABLE_WEBHOOKS", Value: "false"})
	assert.Empty(t, off.Volumes)

	on := renderDeployment(t, "webhook.enabled=true").Spec.Template.Spec
	assert.Contains(t, on.Containers[0].Env, corev1.EnvVar{Name: "ENABLE_WEBHOOKS", Value: "true"})
	require.Len(t, on.Volumes, 1)
	require.Len(t, on.Containers[0].VolumeMounts, 1)
	assert.Contains(t, on.Containers[0].Args, "--webhook-cert-dir="+on.Containers[0].VolumeMounts[0].MountPath)
}

func TestManagerFitsACordonedNodeButNoWitness(t *testing.T) {
	pod := &corev1.Pod{Spec: renderDeployment(t, "replicas=2").Spec.Template.Spec}
	fits := func(label string) bool {
		node := &corev1.Node{}
		node.Labels = map[string]string{label: "true"}
		matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		require.NoError(t, err)
		return matches
	}
	assert.True(t, fits("harvesterhci.io/managed"))
	assert.False(t, fits("node-role.harvesterhci.io/witness"))

	preferred, err := nodeaffinity.NewPreferredSchedulingTerms(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	require.NoError(t, err)
	draining := &corev1.Node{}
	draining.Labels = map[string]string{"management.harvesterhci.io/draining": "true"}
	assert.Less(t, preferred.Score(draining), preferred.Score(&corev1.Node{}))

	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	assert.True(t, scheduling.TolerationsTolerateTaint(pod.Spec.Tolerations, cordon))
}

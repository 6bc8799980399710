package project

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func TestManifestsOnAnAPIServer(t *testing.T) {
	// With these at hand scripts/install has nothing to fetch.
	tools := t.TempDir()
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl", "helm"} {
		require.NoError(t, os.Symlink(testenv.Program(t, name), filepath.Join(tools, name)))
	}
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(root, "bin"), 0o755))
	require.NoError(t, os.Symlink(tools, filepath.Join(root, "bin", "tools")))
	for _, dir := range []string{"scripts", "deploy"} {
		require.NoError(t, os.CopyFS(filepath.Join(root, dir), os.DirFS(filepath.Join(testenv.Root(t), dir))))
	}

	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })

	run := func(t *testing.T, stdin, line string) string {
		words := strings.Fields(line)
		command := exec.Command(filepath.Join(root, words[0]), words[1:]...)
		command.Dir = root
		command.Stdin = strings.NewReader(stdin)
		command.Env = append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig(), "KUBECACHEDIR="+t.TempDir())
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}

	// The later cases build on this one.
	require.True(t, t.Run("install prepares an empty cluster and can be repeated", func(t *testing.T) {
		run(t, "", "scripts/install")
		run(t, "", "scripts/install")
		found := run(t, "", "bin/tools/kubectl get crd,serviceaccount,deployment --all-namespaces --output=name")
		assert.Subset(t, strings.Fields(found), []string{
			"customresourcedefinition.apiextensions.k8s.io/upgradeplans.management.harvesterhci.io",
			"customresourcedefinition.apiextensions.k8s.io/versions.management.harvesterhci.io",
			"serviceaccount/harvester-upgrade-cluster",
			"serviceaccount/harvester-upgrade-node",
			"serviceaccount/harvester-upgrade-host",
		})
		assert.NotContains(t, found, "deployment")
	}))

	t.Run("the examples are valid", func(t *testing.T) {
		require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), cluster.Config()))
		run(t, "", "bin/tools/kubectl create --dry-run=server --validate=strict --filename=deploy/examples")
		// A folder of manifests that were written for Harvester's own manager.
		if dir := os.Getenv("EXAMPLE_MANIFESTS"); dir != "" {
			require.NoError(t, os.CopyFS(filepath.Join(root, "more-examples"), os.DirFS(dir)))
			run(t, "", "bin/tools/kubectl create --dry-run=server --validate=strict --filename=more-examples")
		}
	})

	t.Run("the add-on's Helm job never uninstalls it", func(t *testing.T) {
		policy := run(t, "", "bin/tools/kubectl create --dry-run=server --validate=strict --filename=deploy/addon.yaml --output=jsonpath={.kind}/{.metadata.namespace}/{.metadata.name}:{.spec.failurePolicy},")
		assert.Contains(t, policy, "Addon/harvester-system/"+releaseName+":")
		assert.Contains(t, policy, "HelmChartConfig/harvester-system/"+releaseName+":abort")
	})

	t.Run("the manager meets the restricted pod security level", func(t *testing.T) {
		run(t, "", "bin/tools/kubectl label --overwrite namespace harvester-system pod-security.kubernetes.io/warn=restricted")
		manifest, err := helm(t, "template", "--show-only=templates/deployment.yaml", "--set=webhook.enabled=true")
		require.NoError(t, err, manifest)
		run(t, manifest, "bin/tools/kubectl create --dry-run=server --warnings-as-errors --filename=-")
	})
}

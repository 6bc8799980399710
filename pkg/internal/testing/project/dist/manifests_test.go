package dist

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func TestManifests(t *testing.T) {
	r := openRelease(t)
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), cluster.Config()))

	home := t.TempDir()
	client := func(t *testing.T, program string, args ...string) string {
		command := exec.Command(testenv.Program(t, program), args...)
		command.Dir, command.Env = home, []string{"HOME=" + home, "KUBECONFIG=" + cluster.Kubeconfig()}
		return output(t, command)
	}
	assertDeployed := func(t *testing.T) {
		container := client(t, "kubectl", "get", "deployment", chartName+"-controller-manager", "--namespace=harvester-system",
			"--output=jsonpath={.spec.template.spec.containers[0].image} {.spec.template.spec.containers[0].args[*]}")
		assert.Subset(t, strings.Fields(container), []string{r.image(t), "--toolkit-image=" + r.image(t)})
	}
	webhooks := func(t *testing.T) string {
		return client(t, "kubectl", "get", "validatingwebhookconfigurations", "--output=name")
	}

	t.Run("the installer holds no key, and can be applied again", func(t *testing.T) {
		assert.NotContains(t, read(t, r.path("install.yaml")), "\nkind: Secret\n")
		for range 2 {
			client(t, "kubectl", "apply", "--validate=strict", "--filename", r.path("install.yaml"))
		}
		assertDeployed(t)
		assert.Empty(t, webhooks(t))
		client(t, "kubectl", "delete", "--filename", r.path("install.yaml"))
	})

	t.Run("the add-on's chart installs from the served folder", func(t *testing.T) {
		var addon struct {
			Spec struct{ Chart, Version string }
		}
		client(t, "kubectl", "create", "--validate=strict", "--filename", r.path("addon.yaml"))
		stored := client(t, "kubectl", "get", "addons.harvesterhci.io", chartName, "--namespace=harvester-system", "--output=yaml")
		require.NoError(t, yaml.Unmarshal([]byte(stored), &addon))
		assert.Equal(t, r.Version, addon.Spec.Version)

		server := httptest.NewServer(http.StripPrefix("/any/folder", http.FileServer(http.Dir(r.dir))))
		defer server.Close()
		client(t, "helm", "install", chartName, addon.Spec.Chart, "--namespace=harvester-system",
			"--repo", server.URL+"/any/folder", "--version", addon.Spec.Version)
		assertDeployed(t)
		assert.Contains(t, webhooks(t), chartName)
	})
}

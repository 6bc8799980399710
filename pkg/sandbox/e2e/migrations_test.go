package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	mutatingWebhooks   = kind{"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", ""}
	validatingWebhooks = kind{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ""}
	rancherClusters    = kind{"management.cattle.io/v3", "Cluster", ""}
	helmChartConfigs   = kind{"helm.cattle.io/v1", "HelmChartConfig", "kube-system"}

	capiWebhooks = map[kind]string{
		mutatingWebhooks:   "mutating-webhook-configuration",
		validatingWebhooks: "validating-webhook-configuration",
	}
)

// The traces that migrations leave.
var (
	tracesOfEveryUpgrade = []string{"SFTP server moved", "NIC names pinned"}
	tracesFromV17ToV18   = []string{"overcommit pinned", "CAPI webhooks removed"}
	tracesFromV18ToV19   = []string{"internal TLS services allowed", "cluster administrated", "Traefik configured", "hosts switched to Traefik"}
)

// inviteMigrations gives every migration something to do, so that a missing trace means it did not run.
func (c *cluster) inviteMigrations(t *testing.T) {
	t.Helper()
	for k, name := range capiWebhooks {
		if err := c.tryCreate(t, k, name, `webhooks: []`); !apierrors.IsAlreadyExists(err) {
			require.NoError(t, err)
		}
	}
	c.patch(t, settings, "overcommit-config", `value: null`)
	require.Empty(t, c.migrationTraces(t))
}

// assertMigrations checks that, of the migrations for some versions only, exactly these have run.
func (c *cluster) assertMigrations(t *testing.T, traces ...string) {
	t.Helper()
	assert.ElementsMatch(t, slices.Concat(tracesOfEveryUpgrade, traces), c.migrationTraces(t))
}

func (c *cluster) migrationTraces(t *testing.T) (traces []string) {
	t.Helper()
	// A migration with several places must have reached all of them or none.
	note := func(trace string, found ...bool) {
		if slices.Contains(found, true) {
			assert.NotContains(t, found, false, "%s in some places only", trace)
			traces = append(traces, trace)
		}
	}
	onHosts := func(path, content string) (found []bool) {
		for _, node := range c.nodeNames() {
			found = append(found, strings.Contains(c.hostFile(t, node, path), content))
		}
		return found
	}
	removed := func(k kind) bool { return c.find(t, k, capiWebhooks[k]) == nil }
	const tlsServices = "tls-internal-cn-allowed-services"

	note("overcommit pinned", c.field(t, settings, "overcommit-config", "value") != "")
	note("CAPI webhooks removed", removed(mutatingWebhooks), removed(validatingWebhooks))
	note("internal TLS services allowed", c.find(t, rancherSettings, tlsServices) != nil &&
		c.field(t, rancherSettings, tlsServices, "value") == "kube-system/ingress-expose,kube-system/rke2-traefik")
	note("cluster administrated", strings.Contains(c.field(t, rancherClusters, "local", "metadata.annotations"), `"provisioning.cattle.io/administrated":"true"`))
	note("Traefik configured", c.find(t, helmChartConfigs, "rke2-traefik") != nil)
	note("hosts switched to Traefik", onHosts("/etc/rancher/rke2/config.yaml.d/99-traefik.yaml", "ingress-controller: traefik")...)
	note("SFTP server moved", onHosts("/etc/ssh/sshd_config.d/sftp.conf", "/usr/libexec/ssh/sftp-server")...)
	note("NIC names pinned", onHosts("/oem/grubenv", "ifname=enp1s0:")...)
	return traces
}

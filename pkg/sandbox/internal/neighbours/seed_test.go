package neighbours

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheClusterIsHealthy(t *testing.T) {
	c := open(t, "")

	for _, node := range c.list(nodes) {
		machine := c.get("/apis/cluster.x-k8s.io/v1beta1/namespaces/fleet-local/machines/" + node.GetAnnotations()["cluster.x-k8s.io/machine"])
		assert.Equal(t, node.GetName(), machine.at("status", "nodeRef", "name"))
		assert.Equal(t, "Running", machine.at("status", "phase"))
	}
	assert.Equal(t, "true", c.get(provisioning).at("status", "ready"))
	assert.Equal(t, "Provisioned", c.get(capiCluster).at("status", "phase"))
	assert.Equal(t, "AddonDeploySuccessful", c.get(deschedulerApp).at("status", "status"))
	charts := c.list(managedCharts)
	assert.Len(t, charts, 4)
	for _, chart := range charts {
		assert.Equal(t, metav1.ConditionTrue, chart.condition("Ready").Status, chart.GetName())
	}

	assert.Len(t, c.list(longhornPath+"nodes"), 4, "the witness stores nothing")
	assert.Equal(t, "healthy", c.get(webVolume).at("status", "robustness"))
	assert.Equal(t, "web-disk", c.get(webVolume).at("status", "kubernetesStatus", "pvcName"))
	assert.Equal(t, "detached", c.get(longhornPath+"volumes/spare").at("status", "state"))
	assert.Equal(t, "Running", c.get(instance("web")).at("status", "phase"))
	assert.Equal(t, "Paused", c.get(kubevirtPath+"virtualmachines/paused").at("status", "printableStatus"))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestSettledStandInsWriteNothing(t *testing.T) {
	c := open(t, "")
	var writes atomic.Int32
	c.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet {
				writes.Add(1)
			}
			return next.RoundTrip(request)
		})
	})

	// The kubelet and the real controllers answer one round's writes later, which gives the next round
	// work. A stand-in that writes without cause never has a round without.
	c.until("newly started stand-ins write nothing", func() bool {
		writes.Store(0)
		c.settle(Names()...)
		return writes.Load() == 0
	})
}

func TestAddonsFollowTheirSwitch(t *testing.T) {
	c := open(t, "")
	c.run(nil, "addons")

	c.patch(deschedulerApp, `{"spec":{"enabled":false}}`)
	c.await(deschedulerApp, "AddonDisabled", "status", "status")
	c.patch(deschedulerApp, `{"spec":{"enabled":true}}`)
	c.await(deschedulerApp, "AddonDeploySuccessful", "status", "status")
}

func TestRunRefusesAnUnknownStandIn(t *testing.T) {
	require.ErrorContains(t, Run(t.Context(), nil, nil, nil, []string{"lonhorn"}), `there is no stand-in "lonhorn"`)
}

package project

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// testManagerRights sets each right beside its nearest neighbours that the manager must not have.
// That the rights are enough is for the sandbox to show, which fails a run on any refusal.
func testManagerRights(t *testing.T, client kubernetes.Interface) {
	// Objects are written namespace/name, and an empty part means all.
	for _, c := range []struct{ verb, resource, may, mayNot string }{
		{"patch", "managedcharts.management.cattle.io",
			"fleet-local/harvester fleet-local/harvester-crd fleet-local/rancher-logging-crd fleet-local/rancher-monitoring-crd",
			"fleet-local/other fleet-default/harvester"},
		{"list", "managedcharts.management.cattle.io", "fleet-local/", "fleet-default/"},
		{"list", "bundles.fleet.cattle.io", "fleet-local/", "fleet-default/"},
		{"get", "secrets", "fleet-local/local-kubeconfig", "fleet-default/local-kubeconfig default/local-kubeconfig harvester-system/any"},
		{"list", "secrets", "fleet-local/ cattle-system/ cattle-fleet-system/", "/ harvester-system/ kube-system/"},
		{"patch", "secrets", "fleet-local/any", "cattle-system/any"},
		{"get", "configmaps", "harvester-system/harvester-upgrade-record", "default/harvester-upgrade-record"},
		{"delete", "configmaps", "harvester-system/harvester-upgrade-record", "harvester-system/other harvester-system/harvester-upgrade-history"},
		{"patch", "configmaps", "harvester-system/harvester-upgrade-record harvester-system/harvester-upgrade-history", "harvester-system/other"},
		{"list", "events", "default/", "/ kube-system/"},
		{"get", "clusters.provisioning.cattle.io", "fleet-local/local", "fleet-local/other fleet-default/local"},
		{"patch", "clusters.provisioning.cattle.io", "fleet-local/local", "fleet-local/other fleet-default/local"},
		{"get", "clusters.cluster.x-k8s.io", "fleet-local/local", "fleet-local/other fleet-default/local"},
		{"get", "rkecontrolplanes.rke.cattle.io", "fleet-local/local", "fleet-local/other fleet-default/local"},
		{"list", "machines.cluster.x-k8s.io", "fleet-local/", "fleet-default/"},
		{"get", "virtualmachineimages.harvesterhci.io", "harvester-system/any", "default/any"},
		{"get", "addons.harvesterhci.io", "kube-system/descheduler", "kube-system/other"},
		{"list", "settings.longhorn.io", "longhorn-system/", "/"},
		{"patch", "settings.longhorn.io", "longhorn-system/replica-replenishment-wait-interval", "longhorn-system/node-drain-policy"},
		{"list", "endpointslices.discovery.k8s.io", "default/", "kube-system/"},
		{"get", "virtualmachines.kubevirt.io", "tenant/any", ""},
		{"get", "virtualmachineinstances.kubevirt.io", "tenant/any", ""},
		{"patch", "virtualmachines.kubevirt.io", "", "tenant/any"},
		{"delete", "virtualmachineinstances.kubevirt.io", "", "tenant/any"},
		{"create", "pods", "harvester-system/ cattle-system/", "kube-system/ default/"},
		{"delete", "pods", "", "harvester-system/any cattle-system/any"},
		{"create", "jobs.batch", "harvester-system/", "cattle-system/ kube-system/"},
		{"delete", "deployments.apps", "harvester-system/any", "cattle-system/any"},
		{"patch", "deployments.apps", "", "harvester-system/any"},
		{"delete", "poddisruptionbudgets.policy", "longhorn-system/any", "default/any"},
		{"delete", "nodes", "", "/any"},
		{"delete", "customresourcedefinitions.apiextensions.k8s.io", "", "/any"},
		{"create", "upgradeplans.management.harvesterhci.io", "", "/"},
	} {
		resource := schema.ParseGroupResource(c.resource)
		for want, objects := range map[bool]string{true: c.may, false: c.mayNot} {
			for _, object := range strings.Fields(objects) {
				namespace, name, _ := strings.Cut(object, "/")
				got := allowed(t, client, "system:serviceaccount:harvester-system:"+releaseName, authorizationv1.ResourceAttributes{
					Verb: c.verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace, Name: name,
				})
				assert.Equal(t, want, got, "%s %s %s", c.verb, c.resource, object)
			}
		}
	}
}

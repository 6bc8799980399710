package rancher

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func TestOrder(t *testing.T) {
	var (
		machines []*foreign.Machine
		secrets  []*metav1.PartialObjectMetadata
		order    []string
	)
	for _, c := range []struct{ node, machine, label string }{
		{"b", "custom-2", "worker-role"}, {"c", "custom-1", "worker-role"}, {"d", "custom-8", "etcd-role"}, {"e", "custom-7", "etcd-role"},
		{"f", "custom-9", "init-node"}, {"g", "custom-0", "control-plane-role"}, {"", "custom-3", "worker-role"},
	} {
		machine := &foreign.Machine{ObjectMeta: metav1.ObjectMeta{Name: c.machine}}
		machine.Status.NodeRef.Name = c.node
		labels := map[string]string{foreign.MachineNameLabel: c.machine, "rke.cattle.io/" + c.label: "true"}
		machines, secrets = append(machines, machine), append(secrets, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	}
	for _, place := range Order([]string{"a", "b", "c", "d", "e", "f", "g"}, machines, secrets) {
		order = append(order, place.Node)
	}
	assert.Equal(t, []string{"f", "e", "d", "g", "c", "b", "a"}, order)
}

package bench

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// BenchmarkMigrations counts the migrations of an upgrade of ten nodes that are half full, each or on average.
// In the baseline KubeVirt's CRD lacks the field that aims a migration, so the scheduler alone chooses.
func BenchmarkMigrations(b *testing.B) {
	even, uneven := slices.Repeat([]int{6}, 10), []int{6, 9, 3, 8, 4, 7, 5, 9, 3, 6}
	b.Run("even/unaimed", func(b *testing.B) { countMigrations(b, even, false) })
	b.Run("even/aimed", func(b *testing.B) { countMigrations(b, even, true) })
	b.Run("uneven/unaimed", func(b *testing.B) { countMigrations(b, uneven, false) })
	b.Run("uneven/aimed", func(b *testing.B) { countMigrations(b, uneven, true) })
}

func countMigrations(b *testing.B, vmsByNode []int, aimed bool) {
	// Six of these take half of a node's 128 GiB.
	const memory = "10640Mi"
	described := parse(b, len(vmsByNode), `vms: []`)
	for i, count := range vmsByNode {
		described.VMs = append(described.VMs, slices.Repeat([]scenario.VM{{Node: described.Nodes[i].Name, Memory: memory}}, count)...)
	}
	// Every VM must move, and those of the first node have no upgraded node to go to.
	least := len(described.VMs) + vmsByNode[0]
	r := start(b, described)
	if !aimed {
		r.pruneAims()
	}
	require.NoError(b, r.CreatePlan(b.Context(), planName))
	r.await(finished)
	moves := r.moves()
	r.stop()
	require.GreaterOrEqual(b, len(moves), least)
	require.Equal(b, aimed, slices.ContainsFunc(moves, func(m move) bool { return m.Spec.AddedNodeSelector != nil }))
	figures(b, map[string]float64{"migrations": float64(len(moves)), "least": float64(least), "%-over": 100 * float64(len(moves)-least) / float64(least)})
}

func (r rig) pruneAims() {
	const schema = `{"type": "object", "x-kubernetes-preserve-unknown-fields": true,
		"properties": {"spec": {"type": "object", "properties": {"vmiName": {"type": "string"}}}}}`
	require.NoError(r.b, r.client.RESTClient().Patch(types.JSONPatchType).
		AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/virtualmachineinstancemigrations.kubevirt.io").
		Body([]byte(`[{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": `+schema+`}]`)).Do(r.b.Context()).Error())
}

type move struct {
	Spec   struct{ AddedNodeSelector map[string]string }
	Status struct{ Phase string }
}

// moves lists the migrations that have succeeded, but for the ballast's.
func (r rig) moves() []move {
	body, err := r.client.RESTClient().Get().AbsPath("/apis/kubevirt.io/v1/virtualmachineinstancemigrations").
		Param("labelSelector", "!"+standin.InertLabel).DoRaw(r.b.Context())
	require.NoError(r.b, err)
	var list struct{ Items []move }
	require.NoError(r.b, json.Unmarshal(body, &list))
	return slices.DeleteFunc(list.Items, func(m move) bool { return m.Status.Phase != "Succeeded" })
}

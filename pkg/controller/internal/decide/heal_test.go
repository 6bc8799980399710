package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

func TestWhenAnInstanceManagersBudgetMayBeDeleted(t *testing.T) {
	type storage = replicas.Storage
	for name, c := range map[string]struct {
		change func(*storage, *record.Record)
		want   string
	}{
		"its engine is dead":          {func(*storage, *record.Record) {}, ""},
		"its engine runs":             {func(s *storage, _ *record.Record) { s.Engines[0].Status.CurrentState = "running" }, "engine left-behind is not dead"},
		"its engine is to start":      {func(s *storage, _ *record.Record) { s.Engines[0].Spec.NodeID = "b" }, "engine left-behind is not dead"},
		"an unlisted one is its node": {func(s *storage, _ *record.Record) { s.Engines[1].Spec.NodeID = "a" }, "engine serving is not dead"},
		"a volume is degraded":        {func(s *storage, _ *record.Record) { s.Volumes[0].Status.Robustness = "degraded" }, "volume data is degraded"},
		"one can never be healthy": {func(s *storage, _ *record.Record) {
			s.Volumes[0].Status.Robustness, s.Volumes[0].Spec.NumberOfReplicas = "degraded", 4
		}, ""},
		"another replica's node is away": {func(_ *storage, r *record.Record) {
			r.SetNode("c", record.Node{State: v1beta1.NodePostDraining})
		}, "volume data would keep too few replicas"},
	} {
		manager := &foreign.InstanceManager{Spec: foreign.InstanceSpec{NodeID: "a"}}
		manager.Status.Engines = map[string]foreign.Instance{"left-behind": {}}
		s, rec := threeReplicas(), withSteps()
		c.change(&s, rec)
		assert.Equal(t, c.want, ObjectionToEvicting(manager, s, rec), name)
	}
}

// threeReplicas has a healthy volume on nodes a, b and c, served from b, and a dead engine.
func threeReplicas() replicas.Storage {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	serving := &foreign.Engine{ObjectMeta: named("serving"), Spec: foreign.InstanceSpec{VolumeName: "data", NodeID: "b"}}
	serving.Status = foreign.EngineStatus{CurrentState: "running", ReplicaModeMap: map[string]string{}}
	s := replicas.Storage{
		Engines: []*foreign.Engine{{ObjectMeta: named("left-behind"), Status: foreign.EngineStatus{CurrentState: "stopped"}}, serving},
		Volumes: []*foreign.Volume{{
			ObjectMeta: named("data"), Spec: foreign.VolumeSpec{NumberOfReplicas: 3}, Status: foreign.VolumeStatus{State: "attached", Robustness: "healthy"},
		}},
	}
	for _, name := range []string{"a", "b", "c"} {
		s.Nodes = append(s.Nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{foreign.ManagedLabel: "true"}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
		s.Replicas = append(s.Replicas, &foreign.Replica{ObjectMeta: named("on-" + name), Spec: foreign.InstanceSpec{VolumeName: "data", NodeID: name}})
		serving.Status.ReplicaModeMap["on-"+name] = "RW"
	}
	return s
}

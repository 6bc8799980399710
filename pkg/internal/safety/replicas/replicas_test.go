package replicas

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// storage builds one attached volume. nodes is like "a b c:down w:witness", replicas like "a:RW b:WO".
func storage(nodes string, wanted int, replicas string) Storage {
	engine := &foreign.Engine{
		Spec:   foreign.InstanceSpec{VolumeName: "v"},
		Status: foreign.EngineStatus{CurrentState: "running", ReplicaModeMap: map[string]string{}},
	}
	s := Storage{Engines: []*foreign.Engine{engine}, Volumes: []*foreign.Volume{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "longhorn-system", Name: "v"},
		Spec:       foreign.VolumeSpec{NumberOfReplicas: wanted},
		Status:     foreign.VolumeStatus{State: "attached"},
	}}}
	for _, entry := range strings.Fields(nodes) {
		name, trait, _ := strings.Cut(entry, ":")
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{foreign.ManagedLabel: "true"}}}
		if trait == "witness" {
			node.Labels[foreign.WitnessLabel] = "true"
		}
		if trait != "down" {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		s.Nodes = append(s.Nodes, node)
	}
	for i, entry := range strings.Fields(replicas) {
		node, mode, reported := strings.Cut(entry, ":")
		name := fmt.Sprint("r", i)
		spec := foreign.InstanceSpec{VolumeName: "v", NodeID: node}
		switch mode {
		case "RW":
			spec.HealthyAt = "earlier"
		case "ERR":
			spec.FailedAt = "earlier"
		}
		s.Replicas = append(s.Replicas, &foreign.Replica{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
		if reported {
			engine.Status.ReplicaModeMap[name] = mode
		}
	}
	return s
}

func TestWhetherNodeACanGo(t *testing.T) {
	detached := storage("a b c", 3, "a:RW")
	detached.Volumes[0].Status.State, detached.Engines = "detached", nil
	justFailed := storage("a b c", 3, "a:ERR b:RW c:ERR")
	justFailed.Replicas[0].Spec.FailedAt = ""
	for name, c := range map[string]struct {
		storage      Storage
		busy, waived string
		held         bool
	}{
		"healthy":                              {storage: storage("a b c", 3, "a:RW b:RW c:RW")},
		"another replica is rebuilding":        {storage: storage("a b c", 3, "a:RW b:RW c:WO"), held: true},
		"another replica has failed":           {storage: storage("a b c", 3, "a:RW b:RW c:ERR"), held: true},
		"its own replica has failed":           {storage: storage("a b c", 3, "a:ERR b:RW c:ERR")},
		"only the engine knows that yet":       {storage: justFailed},
		"its own replica is rebuilding":        {storage: storage("a b c", 3, "a:WO b:RW c:RW")},
		"no replica there":                     {storage: storage("a b c d", 3, "b:RW c:ERR d:ERR")},
		"a replica on a node that is down":     {storage: storage("a b c:down", 3, "a:RW b:RW c:RW"), held: true},
		"a replica on a node that is away":     {storage: storage("a b c d", 3, "a:RW b:RW c:RW"), busy: "c", held: true},
		"a witness is no storage node":         {storage: storage("a b w:witness", 3, "a:RW b:RW")},
		"two nodes, the other not in sync":     {storage: storage("a b w:witness", 3, "a:RW b:WO"), held: true},
		"the only replica":                     {storage: storage("a b c", 1, "a:RW"), held: true},
		"the only replica, waived":             {storage: storage("a b c", 1, "a:RW"), waived: "v"},
		"two replicas on one node count once":  {storage: storage("a b c", 3, "a:RW b:RW b:RW"), held: true},
		"the engine has reported nothing yet":  {storage: storage("a b c", 3, "a b c"), held: true},
		"a detached volume is never waited on": {storage: detached},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.held, len(c.storage.Blockers("a", sets.New(c.busy), sets.New(c.waived))) > 0)
		})
	}
}

package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

func TestWhichVMsAreStruckOff(t *testing.T) {
	midTurn := record.Node{State: v1beta1.NodePreDraining}
	for fate := vms.Unknown; fate <= vms.Gone; fate++ {
		settled := fate == vms.Running || fate == vms.TakenOver || fate == vms.Gone
		assert.Equal(t, settled, StrikeOff(vms.Stopped{Fate: fate}, midTurn), "fate %d in mid-turn", fate)
		assert.Equal(t, settled || fate == vms.StillUp, StrikeOff(vms.Stopped{Fate: fate}, record.Node{}), "fate %d at rest", fate)
	}
}

func TestAStopKnownOnlyByNameIsDatedByItsNodesReturn(t *testing.T) {
	node := &corev1.Node{}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, LastTransitionTime: metav1.NewTime(noon)}}
	back := record.Node{State: v1beta1.NodePostDrained}
	for name, c := range map[string]struct {
		off      time.Duration
		progress record.Node
		node     *corev1.Node
		want     vms.Fate
	}{
		"off since before the reboot": {-time.Hour, back, node, vms.Off},
		"stopped again afterwards":    {time.Hour, back, node, vms.TakenOver},
		"stopped for a later round":   {time.Hour, record.Node{State: v1beta1.NodePostDrained, Round: 1}, node, vms.Off},
		"the node is in mid-turn":     {time.Hour, record.Node{State: v1beta1.NodePreDrained}, node, vms.Off},
		"the node is gone":            {time.Hour, back, nil, vms.Off},
	} {
		off := noon.Add(c.off)
		got := InferStop(vms.Stopped{Fate: vms.Off, Stop: record.Stop{Off: off.Format(time.RFC3339)}}, c.progress, c.node, noon.Add(2*time.Hour))
		assert.Equal(t, c.want, got.Fate, name)
		assert.Equal(t, off, got.Stop.Since.Time, name)
	}
}

package preview

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// cluster has one node of each tier that is given, named a, b and so on.
func cluster(tiers ...rancher.Tier) (f facts) {
	f.Plan = &v1beta1.UpgradePlan{}
	for i, tier := range tiers {
		name := string(rune('a' + i))
		f.Nodes = append(f.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{foreign.ManagedLabel: "true"}}})
		f.Order = append(f.Order, rancher.Place{Node: name, Tier: tier})
	}
	f.Placement = vms.Cluster{Nodes: f.Nodes}.Placement()
	return f
}

func (f *facts) run(name string, vm *foreign.VM, causes ...vms.Cause) {
	vmi := &foreign.VMI{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
	vmi.Status.NodeName = "a"
	if f.Running = append(f.Running, vmi); causes != nil {
		f.Stuck = append(f.Stuck, vms.Verdict{VMI: vmi, VM: vm, Causes: causes})
	}
}

func TestWhatBecomesOfEachVM(t *testing.T) {
	lasting, passing := vms.Cause{Message: "GPU", Lasting: true}, vms.Cause{Message: "no room"}
	bare, gpu, large := VM{Name: "ns/bare", Why: "GPU"}, VM{Name: "ns/gpu", Why: "GPU"}, VM{Name: "ns/large", Why: "no room"}
	for name, c := range map[string]struct {
		hosts        int
		restore      *bool
		resumes      *record.Record
		stops, holds []VM
	}{
		"without consent":     {2, nil, nil, nil, []VM{bare, gpu, large}},
		"with consent":        {2, ptr.To(true), nil, []VM{gpu}, []VM{bare, large}},
		"inherited consent":   {2, nil, &record.Record{RestoreVM: ptr.To(true)}, []VM{gpu}, []VM{bare, large}},
		"one host":            {1, nil, nil, []VM{gpu}, []VM{bare, large}},
		"one host, left off":  {1, ptr.To(false), nil, []VM{{"ns/gpu", "GPU", true}}, []VM{bare, large}},
		"one host since then": {1, nil, &record.Record{}, nil, []VM{bare, gpu, large}},
	} {
		f := cluster([]rancher.Tier{rancher.Bootstrap, rancher.Worker}[:c.hosts]...)
		f.Plan.Spec.RestoreVM, f.Resumes = c.restore, c.resumes
		f.run("web", nil)
		f.run("large", &foreign.VM{}, passing)
		f.run("gpu", &foreign.VM{}, lasting)
		f.run("bare", nil, lasting)
		assert.Equal(t, Node{Name: "a", Role: Management, Migrates: []string{"ns/web"}, Stops: c.stops, Holds: c.holds}, f.nodes()[0], name)
	}
}

func TestTurns(t *testing.T) {
	f := cluster(rancher.Bootstrap, rancher.Worker, rancher.Worker, rancher.Worker, rancher.Worker, rancher.Worker, 0)
	f.Plan.Spec.NodeUpgradeOption = &v1beta1.NodeUpgradeOption{MaxUnavailable: ptr.To(intstr.FromInt32(3))}
	volume := &foreign.Volume{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
	volume.Status.State = "attached"
	f.Storage.Volumes = []*foreign.Volume{volume}
	for _, node := range []string{"b", "c", "d"} {
		replica := &foreign.Replica{}
		replica.Spec.VolumeName, replica.Spec.NodeID = volume.Name, node
		f.Storage.Replicas = append(f.Storage.Replicas, replica)
	}
	turns := func() (got []string) {
		for _, node := range f.preview(time.Now()).Nodes {
			got = append(got, fmt.Sprint(node.Turn, " ", node.Name, " ", node.LimitedBy))
		}
		return got
	}
	assert.Equal(t, []string{"1 a ", "2 b maxUnavailable", "2 e maxUnavailable", "2 f maxUnavailable", "3 c sharedVolumes", "4 d ", "5 g "}, turns())

	f.Plan.Spec.NodeUpgradeOption.PauseNodes = []string{"e"}
	assert.Equal(t, []string{"1 a ", "2 b sharedVolumes", "3 c sharedVolumes", "4 d pausedNode", "5 e ", "5 f ", "6 g "}, turns())
}

func TestDuration(t *testing.T) {
	minutes := func(least, most int64) Range { return Range{least * minute, most * minute} }
	duration := func(f facts) Duration { return f.preview(time.Now()).Duration }

	f := cluster(rancher.Bootstrap, rancher.Etcd, rancher.Etcd)
	assert.Equal(t, minutes(65, 116), duration(f).Total, "the published runs on three nodes took 90 and 96 minutes")
	assert.Equal(t, minutes(39, 72), duration(cluster(rancher.Bootstrap)).Total, "the published run on one node took 41")
	f.lastErr = errors.New("forbidden")
	assert.Contains(t, duration(f).Basis, "cannot be read: forbidden")

	f = cluster(rancher.Bootstrap, rancher.Worker, rancher.Worker, rancher.Worker)
	f.Plan.Spec.NodeUpgradeOption = &v1beta1.NodeUpgradeOption{MaxUnavailable: ptr.To(intstr.FromInt32(2)), Soak: &metav1.Duration{Duration: 10 * time.Minute}}
	assert.Equal(t, minutes(14+3*13+2*10, 18+4*22+3*10), duration(f).Disrupt)

	f = cluster(rancher.Bootstrap, rancher.Etcd)
	f.Resumes = &record.Record{Nodes: map[string]record.Node{"a": {State: v1beta1.NodePostDrained}}}
	assert.Equal(t, minutes(13, 18+22), duration(f).Disrupt)

	f = cluster(rancher.Bootstrap, rancher.Etcd, rancher.Etcd)
	f.last = &history.Times{Plan: "spring", Nodes: []time.Duration{4 * time.Minute, 12 * time.Minute}, Phases: map[string]time.Duration{
		"ISODownload": 8 * time.Minute, "ImagePreload": 12 * time.Minute, "ClusterUpgrade": 6 * time.Minute, "NodeUpgrade": 20 * time.Minute, "ImageCleanup": 2 * time.Minute,
	}}
	own := duration(f)
	assert.Equal(t, "spring", own.Plan)
	assert.Equal(t, Range{15 * minute, 30*minute + 1}, own.Prepare)
	assert.Equal(t, Range{(6 + 3*6) * minute, (12+3*15)*minute + 4}, own.Disrupt)
}

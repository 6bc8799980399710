package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func leaseOf(holder string, renewed time.Time) coordinationv1.Lease {
	return coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: renewed}, LeaseDurationSeconds: ptr.To[int32](15),
	}}
}

func TestTheLeaseTellsWhetherAManagerRuns(t *testing.T) {
	// A look has the second at which it is taken, and that of the Lease's last write.
	type look struct {
		second, written int
		holder          string
		want            progress.ManagerState
	}
	const running, absent, tooEarly = progress.ManagerRunning, progress.ManagerAbsent, ""
	for name, looks := range map[string][]look{
		"at work":             {{0, 0, "a", running}},
		"long dead":           {{0, -60, "a", tooEarly}, {3, -60, "a", absent}},
		"stopped":             {{0, 0, "", tooEarly}, {3, 0, "", absent}, {4, 4, "b", running}},
		"a hand-over":         {{0, 0, "a", running}, {1, 1, "", tooEarly}, {2, 2, "b", running}},
		"killed":              {{0, 0, "a", running}, {14, 0, "a", running}, {15, 0, "a", absent}},
		"our clock is ahead":  {{0, -600, "a", tooEarly}, {1, -599, "a", running}, {9, -599, "a", running}, {16, -599, "a", absent}},
		"our clock is behind": {{0, 600, "a", tooEarly}, {3, 600, "a", absent}},
	} {
		var l managerProbe
		second := func(n int) time.Time { return at(0).Add(time.Duration(n) * time.Second) }
		for _, look := range looks {
			lease := leaseOf(look.holder, second(look.written))
			lease.ResourceVersion = fmt.Sprint(look.written)
			assert.Equal(t, look.want, ptr.Deref(l.judge(lease, second(look.second)), progress.Manager{}).State, "%s: %+v", name, look)
		}
	}
}

const planReader = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
 rules: [{apiGroups: [management.harvesterhci.io], resources: [upgradeplans], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}
`

func testNoManager(b bench) {
	require.NoError(b, controlplane.Apply(b.Context(), b.plane.Config(), []byte(planReader)))
	b.start("one")
	b.move("one", v1beta1.PhaseClusterUpgrading)
	shown, result := b.inBackground("status --watch")
	aborting, aborted := b.inBackground("abort")
	b.expect(0, "No upgrade manager is running.", "status")
	shown("No upgrade manager is running")
	aborting("No upgrade manager is running")
	b.expect(0, "Cannot tell whether an upgrade manager is running", "status --as reader")

	lease, live := leaseOf("a", time.Now()), kube.Leases.In(b.client, contract.HarvesterNamespace)
	lease.Name, lease.Spec.LeaseDurationSeconds = contract.LeaseName, ptr.To[int32](3600)
	_, err := live.Create(b.Context(), &lease)
	require.NoError(b, err)
	shown("An upgrade manager is running again")
	assert.NotContains(b, b.expect(0, "", "status"), "manager")

	require.NoError(b, live.Delete(b.Context(), lease.Name, ""))
	b.move("one", v1beta1.PhaseFailed)
	result()
	aborted()
	assert.NotContains(b, b.expect(0, "", "status"), "manager", "a finished plan needs none")
}

func testStoppedVMs(b bench) {
	b.start("one")
	b.leaveHalfUpgraded("one")
	b.editRecord(func(r *record.Record) { r.StoppedVMs = map[string][]string{"node-2": {"default/vm-00"}} })
	b.setStatus("one", func(status *v1beta1.UpgradePlanStatus) {
		for i := range 30 {
			status.StoppedVMs = append(status.StoppedVMs, v1beta1.StoppedVM{Namespace: "default", Name: fmt.Sprintf("vm-%02d", i), Node: "node-2", Since: *at(5)})
		}
	})
	watching, watched := b.inBackground("status --watch")
	watching("VMs stopped for node node-2: default/vm-00")
	aborting, aborted := b.inBackground("abort")
	aborting("Aborting plan one")
	b.move("one", v1beta1.PhaseFailed)
	_, lines := watched()
	assert.Contains(b, lines, "30 VMs still off: default/vm-00, ")
	_, lines = aborted()
	assert.Contains(b, lines, "default/vm-00  node-2  since 2026-05-02 22:05:00 UTC")

	assert.Regexp(b, `^Still off when the plan ended: 30 VMs\n(  default/vm.*\n){10}  and 20 more`, b.expect(0, "", "status"))
	assert.Regexp(b, `^Still off when the plan ended: 30 VMs\n(  default/vm.*\n){20}  and 10 more`, b.expect(0, "", "status --full"))
	for _, format := range []string{"json", "yaml"} {
		document := b.expect(0, "", "status -o "+format)
		assert.Regexp(b, `^\W*stoppedVMs`, document)
		assert.Equal(b, 30, strings.Count(document, "2026-05-02T22:05:00Z"))
	}
	b.expect(0, "stopped these VMs: default/vm-00. The new plan starts", "retry --dry-run --restore-vm=false")
	b.editRecord(func(r *record.Record) { r.OneVMHost = true })
	b.expect(0, "The new plan starts", "retry --dry-run")
	b.expect(0, "They stay off", "retry --dry-run --restore-vm=false")
}

package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// BenchmarkPlugin times each command of the plugin, and counts those that are over their limit.
func BenchmarkPlugin(b *testing.B) {
	for _, size := range []struct{ nodes, vms int }{{3, 3}, {200, 5000}} {
		b.Run(fmt.Sprint("nodes=", size.nodes), func(b *testing.B) {
			r := start(b, parse(b, size.nodes, `vms: []`))
			r.addBallast(size.nodes, size.vms)
			release := " --iso-url " + r.ISOURL()
			over := 0
			measure := func(name, line string) {
				took, limit := r.timePlugin(line), 5*time.Second
				if strings.HasPrefix(name, "status") {
					limit = time.Second
				}
				if took > limit {
					over++
				}
				figures(b, map[string]float64{name + "-s": took.Seconds(), "over-limit": float64(over)})
			}

			measure("check", "check"+release)
			measure("versions", "versions")
			measure("preview", "preview"+release)
			measure("preview-turns", "preview --max-unavailable 4"+release)
			measure("start-dry-run", "start --dry-run"+release)
			measure("start", "start --pause all --name "+planName+release)
			measure("resume-next", "resume --next")
			r.await(func(plan *v1beta1.UpgradePlan) bool {
				return upgradedNodes(plan) == 1 && slices.ContainsFunc(plan.Status.Blockers, func(b v1beta1.Blocker) bool { return b.Reason == "NodePaused" })
			})
			r.copyNodeJobs(size.nodes - 1)

			measure("status", "status")
			measure("status-json", "status -o json")
			measure("pause", "pause")
			measure("pause-nodes", "pause --all")
			measure("set", "set --soak 10m")
			measure("resume", "resume")
			measure("history", "history")
			measure("report", "report")
			measure("logs", "logs")
			measure("logs-archive", "logs --archive "+filepath.Join(b.TempDir(), "logs.tar.gz"))
			measure("abort", "abort")
			measure("retry", "retry")
			r.stop()
		})
	}
}

// timePlugin runs the plugin once, as an operator would, from its start to its end.
func (r rig) timePlugin(line string) time.Duration {
	command := exec.CommandContext(r.b.Context(), filepath.Join(testenv.Binaries(r.b), "kubectl-upgradeplan"), append(strings.Fields(line), "--kubeconfig", r.Kubeconfig())...)
	began := time.Now()
	output, err := command.CombinedOutput()
	took := time.Since(began)
	require.NoError(r.b, err, "%s: %s", line, output)
	return took
}

// copyNodeJobs gives the plan as many Jobs as it has after so many more nodes. The copies never run.
func (r rig) copyNodeJobs(nodes int) {
	const planLabel = "management.harvesterhci.io/upgrade-plan"
	jobs := r.client.BatchV1().Jobs("harvester-system")
	ran, err := jobs.List(r.b.Context(), metav1.ListOptions{LabelSelector: planLabel + "=" + planName})
	require.NoError(r.b, err)
	originals := slices.DeleteFunc(ran.Items, func(job batchv1.Job) bool { return !strings.Contains(job.Name, "-drain-") })
	require.Len(r.b, originals, 2)
	group, ctx := errgroup.WithContext(r.b.Context())
	group.SetLimit(16)
	for i := range 2 * nodes {
		job := &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("ballast-", i), Labels: map[string]string{planLabel: planName}},
			Spec:       batchv1.JobSpec{Suspend: ptr.To(true)},
		}
		job.Spec.Template.Spec = originals[i%2].Spec.Template.Spec
		group.Go(func() error {
			_, err := jobs.Create(ctx, job, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(r.b, group.Wait())
}

package node

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	workDir = "/usr/local/upgrade_tmp/upgrade-id"
)

const clusterObjects = `
apiVersion: provisioning.cattle.io/v1
kind: Cluster
metadata: {name: local, namespace: fleet-local}
spec: {kubernetesVersion: v1.34.0+rke2r1, rkeConfig: {provisionGeneration: 4}}
`

var (
	cluster   *controlplane.ControlPlane
	client    *kube.Client
	nodeCount atomic.Int32
)

func TestMain(m *testing.M) {
	logrus.SetOutput(io.Discard)
	code := m.Run()
	if cluster != nil {
		_ = cluster.Stop()
	}
	os.Exit(code)
}

var startCluster = sync.OnceValue(func() (err error) {
	ctx := context.Background()
	if cluster, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	if err := controlplane.InstallNeighbourCRDs(ctx, cluster.Config()); err != nil {
		return err
	}
	crd, err := deploy.Charts.ReadFile("charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml")
	if err != nil {
		return err
	}
	for _, manifest := range []string{string(crd), clusterObjects} {
		if err := controlplane.Apply(ctx, cluster.Config(), []byte(manifest)); err != nil {
			return err
		}
	}
	if client, err = kube.NewClient(cluster.Config()); err != nil {
		return err
	}
	_, err = record.NewStore(client).Create(ctx, record.Record{ID: "id"})
	return err
})

// rig is a node with its host, its Job and a repo. Rigs share the record, so tests take turns.
type rig struct {
	t        testing.TB
	host     *fixture.Host
	repo     *fixture.Repo
	settings step.Settings
	// usedPercent of the disk stands in for the free space of the machine that runs the test.
	usedPercent uint64
	log         *logrus.Logger
	// wrap, if set, stands between the pods and the API server.
	wrap func(http.RoundTripper) http.RoundTripper
}

func newRig(t testing.TB, source, target string, iso fixture.Files) *rig {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	require.NoError(t, startCluster())
	name := fmt.Sprintf("node-%d", nodeCount.Add(1))
	r := &rig{t: t, log: logrus.New(), host: fixture.NewHost(t, "Harvester "+source), repo: iso.Serve(t), settings: step.Settings{
		UpgradeID: "id", Source: source, Target: target,
		NodeName: name, JobName: name, PodName: "pod", PodNamespace: contract.HarvesterNamespace,
	}}
	r.log.SetOutput(io.Discard)
	_, err := kube.Nodes.In(client, "").Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{foreign.ManagedLabel: "true"}},
		Spec:       corev1.NodeSpec{Unschedulable: true},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: fixture.Kubernetes}},
	})
	require.NoError(t, err)
	_, err = r.jobs().Create(t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "apply", Image: "toolkit"}},
		}}},
	})
	require.NoError(t, err)
	r.handRecordTo("first")
	return r
}

func usualRig(t *testing.T) *rig { return newRig(t, "v1.7.1", "v1.8.0", fixture.Release("v1.8.0")) }

func (r *rig) jobs() kube.Resource[batchv1.Job] {
	return kube.Jobs.In(client, contract.HarvesterNamespace)
}

// handRecordTo makes the rig's pods those of a plan, which is created unless it exists.
func (r *rig) handRecordTo(name string) {
	ctx, plans, store := r.t.Context(), kube.UpgradePlans.In(client, ""), record.NewStore(client)
	_, err := plans.Create(ctx, &v1beta1.UpgradePlan{
		TypeMeta: kube.UpgradePlans.TypeMeta(), ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1beta1.UpgradePlanSpec{Version: "v1.8.0", RestoreVM: ptr.To(true)},
	})
	require.NoError(r.t, kube.IgnoreAlreadyExists(err))
	plan, err := plans.Get(ctx, name)
	require.NoError(r.t, err)
	current, err := store.Load(ctx)
	require.NoError(r.t, err)
	_, err = store.Write(ctx, current, func(held *record.Record) { held.Plan = record.Holder{Name: name, UID: plan.UID} })
	require.NoError(r.t, err)
	r.settings.PlanName, r.settings.PlanUID = name, plan.UID
}

type subcommand func(*Work, profile.Transition) []step.Step

var (
	preDrain   subcommand = (*Work).PreDrain
	postDrain  subcommand = (*Work).PostDrain
	singleNode subcommand = (*Work).SingleNodeUpgrade
	preload    subcommand = func(w *Work, _ profile.Transition) []step.Step { return w.Preload() }
	cleanup    subcommand = func(w *Work, _ profile.Transition) []step.Step { return w.Cleanup() }
	holdAgent  subcommand = func(w *Work, _ profile.Transition) []step.Step { return w.HoldAgent() }
)

// steps are those of a new pod, which remembers nothing.
func (r *rig) steps(of subcommand) []step.Step {
	repo, err := bundle.NewClient(r.repo.URL)
	require.NoError(r.t, err)
	transition, err := profile.For(r.settings.Source, r.settings.Target)
	require.NoError(r.t, err)
	return of(&Work{host: r.host.Host, repo: repo, toolkit: r.host.Launcher, space: r.space}, transition)
}

func (r *rig) space(string) (free, total uint64, err error) {
	const percent = 1 << 30
	return (100 - r.usedPercent) * percent, 100 * percent, nil
}

func (r *rig) runSteps(ctx context.Context, steps []step.Step) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	config := cluster.Config()
	config.Wrap(r.wrap)
	job, err := step.NewJob(config, r.settings, r.log)
	if err != nil {
		return err
	}
	return job.Run(ctx, steps...)
}

func (r *rig) run(subcommands ...subcommand) {
	r.t.Helper()
	for _, of := range subcommands {
		require.NoError(r.t, r.runSteps(r.t.Context(), r.steps(of)))
	}
}

// failure runs a subcommand that must fail for good, and gives the reason that it reports.
func (r *rig) failure(of subcommand) string {
	r.t.Helper()
	err := r.runSteps(r.t.Context(), r.steps(of))
	require.Equal(r.t, contract.ExitPermanent, step.ExitCode(err), "error: %v", err)
	return r.report().Failure
}

// start runs a subcommand in the background, and gives a way to wait for its end.
func (r *rig) start(ctx context.Context, of subcommand) func() error {
	steps, ended := r.steps(of), make(chan error, 1)
	go func() { ended <- r.runSteps(ctx, steps) }()
	return func() error { return <-ended }
}

func (r *rig) report() contract.Report {
	job, err := r.jobs().Get(r.t.Context(), r.settings.JobName)
	require.NoError(r.t, err)
	return contract.ReportOf(job)
}

func (r *rig) awaitWait(message string) {
	r.t.Helper()
	r.await(func() bool { return strings.Contains(fmt.Sprint(r.report().Waiting), message) })
}

func (r *rig) await(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, time.Minute, 20*time.Millisecond)
}

func (r *rig) node() *corev1.Node {
	node, err := kube.Nodes.In(client, "").Get(r.t.Context(), r.settings.NodeName)
	require.NoError(r.t, err)
	return node
}

var unrepeatable = regexp.MustCompile(`\d{14}|"activeImage":\d+`)

// files leaves out times and inodes.
func (r *rig) files() fixture.Files {
	files := fixture.Files{}
	for name, content := range r.host.Files() {
		files[unrepeatable.ReplaceAllString(name, "")] = unrepeatable.ReplaceAllString(content, "")
	}
	return files
}

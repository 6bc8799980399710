package step_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

func TestMain(m *testing.M) { steptest.Main(m) }

func doing(name string, work func(*step.Job) error) step.Step {
	return step.Step{Name: name, Run: func(_ context.Context, job *step.Job) error { return work(job) }}
}

// untilNoSecrets can be ended only by its watch.
func untilNoSecrets(wait step.Wait) step.Step {
	return step.Step{Name: "wait", Run: func(ctx context.Context, job *step.Job) error {
		wait.On, wait.Every = []kube.Source{kube.WatchAll(kube.Secrets, "default")}, time.Hour
		wait.Check = func(ctx context.Context) ([]v1beta1.Blocker, error) {
			secrets, err := kube.Secrets.In(job.Client, "default").List(ctx, metav1.ListOptions{})
			var blockers []v1beta1.Blocker
			for _, secret := range secrets {
				blockers = append(blockers, v1beta1.Blocker{
					Reason: "InTheWay", Object: kube.Secrets.Ref("default", secret.Name), Message: "it exists", Remedy: "delete it",
				})
			}
			return blockers, err
		}
		return job.Wait(ctx, wait)
	}}
}

const secret = "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: default}}"

func TestSettings(t *testing.T) {
	env := map[string]string{contract.EnvPlanName: "p", contract.EnvPlanUID: "uid", contract.EnvStaleImages: " a  b ", contract.EnvKeepOS: "true"}
	getenv := func(name string) string { return env[name] }

	settings, err := step.SettingsFrom(getenv)
	require.NoError(t, err)
	assert.Equal(t, step.Settings{PlanName: "p", PlanUID: "uid", StaleImages: []string{"a", "b"}, KeepOS: true, CAPIWindow: 30 * time.Second}, settings)

	_, err = step.SettingsFrom(getenv, contract.EnvNodeName, contract.EnvHostRoot)
	assert.ErrorContains(t, err, contract.EnvNodeName+", "+contract.EnvHostRoot)
	assert.Equal(t, contract.ExitPermanent, step.ExitCode(err))

	env[contract.EnvCAPIWindow] = "30"
	_, err = step.SettingsFrom(getenv)
	assert.ErrorContains(t, err, contract.EnvCAPIWindow)
}

func TestPassingErrorIsShownAndRetried(t *testing.T) {
	cluster := steptest.New(t)
	var cured atomic.Bool
	pod := cluster.Start(steptest.PodSpec{Node: "node-1"}, doing("flaky", func(*step.Job) error {
		if !cured.Load() {
			return errors.New("no endpoints")
		}
		return nil
	}))
	blocker := pod.Blocker("Retrying")
	assert.Equal(t, "flaky: no endpoints", blocker.Message)
	assert.Equal(t, "node-1", blocker.Node)
	assert.Equal(t, "flaky", cluster.Report().Step)

	cured.Store(true)
	pod.Succeeds()
	assert.Zero(t, cluster.Report())
}

func TestPermanentErrorEndsTheRun(t *testing.T) {
	cluster := steptest.New(t)
	err := cluster.Start(steptest.PodSpec{},
		step.Together("both", untilNoSecrets(step.Wait{Steady: time.Hour}),
			doing("doomed", func(*step.Job) error { return step.Permanentf("bad ISO") })),
		doing("later", func(*step.Job) error { t.Error("a step ran after the failure"); return nil }),
	).Result()
	assert.Equal(t, contract.ExitPermanent, step.ExitCode(err))
	assert.Equal(t, contract.Report{Step: "both", Failure: "both: bad ISO"}, cluster.Report())
}

func TestBeingStoppedIsNoFailure(t *testing.T) {
	cluster := steptest.New(t)
	pod := cluster.Start(steptest.PodSpec{}, step.Step{Name: "long", Run: func(ctx context.Context, _ *step.Job) error {
		<-ctx.Done()
		return step.Permanent(ctx.Err())
	}})
	pod.Logs("Step long")
	pod.Kill()
	assert.Equal(t, 1, step.ExitCode(pod.Result()))
	assert.Empty(t, cluster.Report().Failure)
}

func TestJournalResumesForALaterPlanAndShutsOutTheEarlier(t *testing.T) {
	cluster := steptest.New(t)
	var ran []string
	var plain []step.Step
	for _, name := range []string{"a", "b", "c"} {
		plain = append(plain, doing(name, func(*step.Job) error { ran = append(ran, name); return nil }))
	}
	steps := step.Journalled("work", plain...)
	cluster.Start(steptest.PodSpec{}, steps[:1]...).Succeeds()
	cluster.HandOver("second")
	cluster.Start(steptest.PodSpec{}, steps[:2]...).Succeeds()

	cluster.PlanName = steptest.PlanName
	assert.ErrorIs(t, cluster.Start(steptest.PodSpec{}, steps...).Result(), record.ErrNotHeld)
	assert.Equal(t, []string{"a", "b"}, ran)
	assert.Equal(t, map[string]bool{"work/a": true, "work/b": true}, cluster.Record().Steps)
}

func TestWaitRidesOutAnAPIServerRestart(t *testing.T) {
	cluster := steptest.New(t)
	cluster.Put(secret, "first")
	pod := cluster.Start(steptest.PodSpec{}, untilNoSecrets(step.Wait{}))
	assert.Equal(t, "Secret default/first", pod.Blocker("InTheWay").Object.String())

	require.NoError(t, cluster.RestartAPIServer(t.Context()))
	cluster.Put(secret, "second")
	pod.Logs("Waiting for Secret default/second")
	steptest.Delete(cluster, kube.Secrets, "default", "first")
	steptest.Delete(cluster, kube.Secrets, "default", "second")
	pod.Succeeds()
}

func TestReportIsSortedAndCapped(t *testing.T) {
	cluster := steptest.New(t)
	for i := 25; i > 0; i-- {
		cluster.Put(secret, fmt.Sprintf("s%02d", i))
	}
	cluster.Start(steptest.PodSpec{}, untilNoSecrets(step.Wait{})).Blocker("InTheWay")
	waiting := cluster.Report().Waiting
	require.Len(t, waiting, 20)
	assert.Equal(t, "s01", waiting[0].Object.Name)
	assert.Equal(t, "it exists (and 5 more not shown)", waiting[19].Message)
}

func TestWaitWithALimitWarnsAndGoesOn(t *testing.T) {
	cluster := steptest.New(t)
	cluster.Put(secret, "stubborn")
	cluster.Start(steptest.PodSpec{}, untilNoSecrets(step.Wait{Limit: 50 * time.Millisecond})).Succeeds()
	assert.Equal(t, []contract.Warning{{
		Reason: "InTheWay", Message: "Went on after waiting 50ms for Secret default/stubborn: it exists; delete it",
	}}, cluster.Report().Warnings)
}

func TestSteadyWaitStartsOverAfterABreak(t *testing.T) {
	const window = 300 * time.Millisecond
	var checks int
	var broke time.Time
	steptest.New(t).Start(steptest.PodSpec{}, step.Step{Name: "settle", Run: func(ctx context.Context, job *step.Job) error {
		return job.Wait(ctx, step.Wait{Steady: window, Every: window / 2, Check: func(context.Context) ([]v1beta1.Blocker, error) {
			if checks++; checks == 2 {
				broke = time.Now()
				return []v1beta1.Blocker{{Reason: "Blip"}}, nil
			}
			return nil, nil
		}})
	}}).Succeeds()
	require.NotZero(t, broke)
	assert.GreaterOrEqual(t, time.Since(broke), window)
}

func TestRebootIsStoredBeforeSuccess(t *testing.T) {
	cluster := steptest.New(t)
	var refusals atomic.Int64
	unreliable := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "/jobs/") && refusals.Add(1) <= 3 {
			return nil, errors.New("connection refused")
		}
		return next.RoundTrip(request)
	}
	arm := doing("arm", func(job *step.Job) error { job.SetReboot(contract.RebootArmed, "boot-1"); return nil })
	cluster.Start(steptest.PodSpec{Intercept: unreliable}, arm).Succeeds()
	assert.Equal(t, contract.Report{Reboot: contract.RebootArmed, BootID: "boot-1"}, cluster.Report())

	steptest.Delete(cluster, kube.Jobs, contract.HarvesterNamespace, "toolkit")
	assert.ErrorContains(t, cluster.Start(steptest.PodSpec{}, arm).Result(), "report the reboot")
	cluster.Start(steptest.PodSpec{}, doing("other work", func(*step.Job) error { return nil })).Succeeds()
}

func TestAPlanOfTheSameNameIsAnotherPlan(t *testing.T) {
	for _, read := range []func(context.Context, *step.Job) error{
		func(ctx context.Context, job *step.Job) error { _, err := job.Plan(ctx); return err },
		func(ctx context.Context, job *step.Job) error { _, err := job.Record(ctx); return err },
		func(ctx context.Context, job *step.Job) error {
			return job.UpdateRecord(ctx, func(r *record.Record) { r.Finish("foreign") })
		},
	} {
		t.Run("", func(t *testing.T) {
			cluster, replaced := steptest.New(t), make(chan struct{})
			pod := cluster.Start(steptest.PodSpec{}, step.Step{Name: "read", Run: func(ctx context.Context, job *step.Job) error {
				<-replaced
				return read(ctx, job)
			}})
			steptest.Delete(cluster, kube.UpgradePlans, "", cluster.PlanName)
			cluster.HandOver(cluster.PlanName)
			close(replaced)
			assert.ErrorIs(t, pod.Result(), record.ErrNotHeld)
		})
	}
}

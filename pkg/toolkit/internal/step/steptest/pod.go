package steptest

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	jobName = "toolkit"
	// timeout allows for a machine that is very busy.
	timeout = 3 * time.Minute
)

// Interceptor stands between a pod and the API server.
type Interceptor func(request *http.Request, next http.RoundTripper) (*http.Response, error)

type intercepted struct {
	intercept Interceptor
	next      http.RoundTripper
}

func (i intercepted) RoundTrip(request *http.Request) (*http.Response, error) {
	// Helm borrows the pod's connection, but is another process: a step cannot stop between its writes.
	if strings.HasPrefix(request.UserAgent(), "Helm/") {
		return i.next.RoundTrip(request)
	}
	return i.intercept(request, i.next)
}

// PodSpec says how to run steps.
type PodSpec struct {
	Node       string
	CAPIWindow time.Duration
	NoHealing  bool
	Intercept  Interceptor
	// KillAfter, if set, kills the pod once so many writes have landed, before it sees the last reply.
	KillAfter int
}

// Pod is steps that run in the background.
type Pod struct {
	cluster *Cluster
	cancel  context.CancelFunc
	done    chan struct{}
	err     error

	mutex sync.Mutex
	log   strings.Builder
}

// Start runs steps for the plan that holds the record.
func (c *Cluster) Start(spec PodSpec, steps ...step.Step) *Pod {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	pod := &Pod{cluster: c, cancel: cancel, done: make(chan struct{})}
	config := c.Config()
	for _, intercept := range []Interceptor{spec.Intercept, killer(spec.KillAfter, cancel)} {
		if intercept != nil {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return intercepted{intercept, next} })
		}
	}
	log := logrus.New()
	log.SetOutput(pod)
	log.SetLevel(logrus.DebugLevel)
	job, err := step.NewJob(config, step.Settings{
		PlanName: c.PlanName, PlanUID: Get(c, kube.UpgradePlans, "", c.PlanName).UID, UpgradeID: "first", PodNamespace: contract.HarvesterNamespace, JobName: jobName,
		NodeName: spec.Node, CAPIWindow: spec.CAPIWindow, NoHealing: spec.NoHealing, ToolkitImage: "rancher/harvester-upgrade-toolkit:test",
	}, log)
	require.NoError(c.t, err)
	go func() {
		defer close(pod.done)
		pod.err = job.Run(ctx, steps...)
	}()
	c.t.Cleanup(pod.Kill)
	return pod
}

func killer(writes int, kill func()) Interceptor {
	if writes == 0 {
		return nil
	}
	var written atomic.Int64
	return func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		isReport := strings.HasSuffix(request.URL.Path, "/jobs/"+jobName)
		if err != nil || request.Method == http.MethodGet || isReport || written.Add(1) < int64(writes) {
			return response, err
		}
		kill()
		return nil, errors.Join(context.Canceled, response.Body.Close())
	}
}

// Write takes the pod's log.
func (p *Pod) Write(line []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.log.Write(line)
}

// Log returns what the pod has logged.
func (p *Pod) Log() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.log.String()
}

// Kill stops the pod and waits for it to end.
func (p *Pod) Kill() {
	p.cancel()
	<-p.done
}

// Result waits for the pod to end.
func (p *Pod) Result() error {
	p.cluster.t.Helper()
	select {
	case <-p.done:
	case <-time.After(timeout):
		require.FailNow(p.cluster.t, "the steps do not end", p.Log())
	}
	return p.err
}

// Succeeds waits for the pod to end well.
func (p *Pod) Succeeds() {
	p.cluster.t.Helper()
	require.NoError(p.cluster.t, p.Result(), p.Log())
}

// Until waits for a condition that must come true while the pod runs.
func (p *Pod) Until(what string, condition func() bool) {
	t := p.cluster.t
	t.Helper()
	deadline := time.After(timeout)
	for !condition() {
		select {
		case <-p.done:
			require.FailNow(t, "the steps ended before "+what, "%v\n%s", p.err, p.Log())
		case <-deadline:
			require.FailNow(t, "no sign of "+what, p.Log())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Logs waits for a text in the log, where a wait shows at once.
func (p *Pod) Logs(text string) {
	p.cluster.t.Helper()
	p.Until("the log line "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// Blocker waits until the Job reports a blocker with the reason, and gives it.
func (p *Pod) Blocker(reason string) v1beta1.Blocker {
	p.cluster.t.Helper()
	var waiting []v1beta1.Blocker
	hasReason := func(blocker v1beta1.Blocker) bool { return blocker.Reason == reason }
	p.Until("blocker "+reason, func() bool {
		waiting = p.cluster.Report().Waiting
		return slices.ContainsFunc(waiting, hasReason)
	})
	return waiting[slices.IndexFunc(waiting, hasReason)]
}

// Report reads the report on the Job.
func (c *Cluster) Report() contract.Report {
	c.t.Helper()
	return contract.ReportOf(Get(c, kube.Jobs, contract.HarvesterNamespace, jobName))
}

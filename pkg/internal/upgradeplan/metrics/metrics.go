// Package metrics shows the plans to Prometheus. Every scrape reads them afresh and nothing is
// counted in memory, so each replica reports the same, and a restart loses nothing.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

const (
	// readLimit is inside Prometheus' usual ten seconds for a scrape.
	readLimit = 8 * time.Second
	// mostScrapes bounds the load that callers, who need no credentials, can put on the API server.
	mostScrapes = 4
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("harvester_upgrade_"+name, help, labels, nil)
}

var (
	readable      = gauge("plans_readable", "Whether this scrape could read the plans.")
	info          = gauge("plan_info", "The releases that a plan goes from and to.", "plan", "from", "to")
	current       = gauge("plan_current", "Whether the plan is the one at work, or else the one that ended last.", "plan")
	phase         = gauge("plan_phase", "The plan's status.currentPhase.", "plan", "phase")
	stalled       = gauge("plan_stalled", "Present while a wait has outlasted the plan's patience.", "plan", "reason")
	ratio         = gauge("plan_progress_ratio", "How much of the upgrade is done, from 0 to 1.", "plan")
	started       = gauge("plan_start_timestamp_seconds", "When the plan was created.", "plan")
	ended         = gauge("plan_end_timestamp_seconds", "When the plan succeeded or failed.", "plan")
	planDuration  = gauge("plan_duration_seconds", "How long the plan took, or has taken so far.", "plan")
	phaseDuration = gauge("phase_duration_seconds", "How long a phase took, or has taken so far.", "plan", "phase")
	nodes         = gauge("nodes", "The number of nodes in a state.", "plan", "state")
	nodeState     = gauge("node_state", "The state of each node in the current plan.", "plan", "node", "state")
	blockers      = gauge("blockers", "The number of the current plan's blockers.", "plan", "reason", "node")
	blockerAge    = gauge("blocker_age_seconds", "The age of the oldest of those blockers.", "plan", "reason", "node")
)

// Handler serves the metrics of the plans and of this process, from a registry of its own.
func Handler(client *kube.Client) http.Handler {
	return handler(func(ctx context.Context) ([]*v1beta1.UpgradePlan, error) {
		return kube.UpgradePlans.In(client, "").List(ctx, metav1.ListOptions{})
	}, time.Now)
}

type listPlans func(context.Context) ([]*v1beta1.UpgradePlan, error)

func handler(list listPlans, now func() time.Time) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{list, now}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: mostScrapes})
}

type collector struct {
	list listPlans
	now  func() time.Time
}

// Describe names nothing, which tells the registry that the series come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readLimit)
	defer cancel()
	plans, err := c.list(ctx)
	out, now := sink(metrics), c.now()
	out.set(readable, oneIf(err == nil))
	if err != nil {
		logrus.WithError(err).Warn("Could not read the plans for the metrics")
		return
	}
	latest := progress.Current(plans)
	for _, plan := range plans {
		summary := progress.Summarize(plan, progress.Evidence{}, now)
		out.set(current, oneIf(plan == latest), plan.Name)
		out.overview(summary)
		if summary.State == progress.Stalled {
			out.set(stalled, 1, plan.Name, meta.FindStatusCondition(plan.Status.Conditions, v1beta1.ConditionStalled).Reason)
		}
		// Old plans would multiply these series, and what they waited for is over.
		if plan == latest {
			out.details(summary, now)
		}
	}
}

type sink chan<- prometheus.Metric

func (out sink) set(desc *prometheus.Desc, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (out sink) overview(plan progress.Summary) {
	out.set(info, 1, plan.Name, plan.From, plan.To)
	out.set(phase, 1, plan.Name, string(plan.Phase))
	out.set(ratio, float64(plan.Percent)/100, plan.Name)
	out.set(started, float64(plan.Started.Unix()), plan.Name)
	if !plan.Ended.IsZero() {
		out.set(ended, float64(plan.Ended.Unix()), plan.Name)
	}
	out.set(planDuration, float64(plan.Seconds), plan.Name)
	for _, ph := range plan.Phases {
		if ph.State != progress.Pending {
			out.set(phaseDuration, float64(ph.Seconds), plan.Name, ph.Name)
		}
	}
	counts := map[v1beta1.NodeState]float64{}
	for _, node := range plan.Nodes {
		counts[node.State]++
	}
	for state, count := range counts {
		out.set(nodes, count, plan.Name, string(state))
	}
}

func (out sink) details(plan progress.Summary, now time.Time) {
	for _, node := range plan.Nodes {
		out.set(nodeState, 1, plan.Name, node.Name, string(node.State))
	}
	type group struct{ reason, node string }
	counts, ages := map[group]float64{}, map[group]time.Duration{}
	for _, blocker := range plan.Blockers {
		key := group{blocker.Reason, blocker.Node}
		counts[key]++
		if blocker.Since != nil {
			ages[key] = max(ages[key], now.Sub(blocker.Since.Time).Truncate(time.Second))
		}
	}
	for key, count := range counts {
		out.set(blockers, count, plan.Name, key.reason, key.node)
		out.set(blockerAge, ages[key].Seconds(), plan.Name, key.reason, key.node)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

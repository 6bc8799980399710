package handlers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/util/panics"
)

const (
	// historySettle gathers what ends a node's turn, or a wait, into one write after the hand-off.
	historySettle = 10 * time.Second
	// historyRound is how often the events are read. They last for an hour, and two rounds may pass between reads.
	historyRound = 20 * time.Minute
	// lastHistoryLimit is how long the end of a plan waits for its history, which then goes on trying.
	lastHistoryLimit = 3 * time.Second
	// mostHistoryFailures ends the tries for a plan that is over, after about three hours.
	mostHistoryFailures = 20
)

// chronicle keeps one plan's history, and tells of the operator's decisions. A pass only hands it
// what it has seen; the requests are made in the background.
type chronicle struct {
	env *upgrade.Env

	// mutex is never held during a request.
	mutex   sync.Mutex
	plan    *v1beta1.UpgradePlan
	last    moment
	pending []moment
	timer   *time.Timer
	due     time.Time

	// writing guards the rest.
	writing  sync.Mutex
	history  *history.Plan
	untold   []kube.Event
	failures int
	// eventsRead is zero until this manager has read the events.
	eventsRead time.Time
}

// moment is what one pass has seen.
type moment struct {
	history.Sighting
	at time.Time
	// urgent changes with what no later manager could find out, and notable with what can wait a little.
	urgent, notable string
	// holds are the waits that may last for days.
	holds sets.Set[string]
}

func newChronicle(env *upgrade.Env) *chronicle { return &chronicle{env: env} }

var outcomes = map[vms.Fate]history.Outcome{
	vms.Running: history.Restarted, vms.TakenOver: history.LeftToOwner, vms.Gone: history.Deleted, vms.Unknown: history.Released,
}

func momentOf(pass *upgrade.Pass) moment {
	m := moment{Sighting: history.SightingOf(pass.Plan), notable: pass.Plan.Status.Summary.Nodes, holds: sets.New[string]()}
	for _, wait := range m.Waits {
		if reasons.Is(wait.Reason, reasons.Requested) && wait.Reason != reasons.Soaking {
			m.holds.Insert(wait.Reason + " " + wait.Node)
		}
	}
	var emptied []string
	if rec := pass.Record; rec.HeldBy(pass.Plan) {
		m.Upgrade, m.Exempt = rec.ID, rec.Unhealthy
		for _, node := range slices.Sorted(maps.Keys(rec.StoppedVMs)) {
			before := len(m.Outages)
			for _, id := range rec.StoppedVMs[node] {
				// A VM is listed before its stop, which may never come.
				if stop := rec.Stops[id]; stop.Off != "" {
					m.Outages = append(m.Outages, history.Outage{VM: id, Node: node, Span: history.Span{Started: stop.Since.UTC()}})
				}
			}
			if len(m.Outages)-before == len(rec.StoppedVMs[node]) {
				emptied = append(emptied, node)
			}
		}
	}
	for _, vm := range pass.StruckOff {
		if outcome := outcomes[vm.Fate]; outcome != "" {
			m.Outages = append(m.Outages, history.Outage{VM: vm.ID, Node: vm.Node, Span: history.Span{Started: vm.Stop.Since.UTC()}, Outcome: outcome})
		}
	}
	m.urgent = fmt.Sprint(m.Options, emptied)
	return m
}

// see takes note of a pass. Only for a plan's last does it wait, so that the history is whole before the plan can go.
func (c *chronicle) see(pass *upgrade.Pass) {
	now := momentOf(pass)
	c.mutex.Lock()
	last, first := c.last, c.plan == nil
	c.plan, c.last = pass.Plan, now
	if !reflect.DeepEqual(now.Sighting, last.Sighting) {
		now.at = c.env.Clock.Now()
		c.pending = append(c.pending, now)
	}
	c.mutex.Unlock()

	switch {
	case upgradeplan.Finished(pass.Plan):
		written := make(chan struct{})
		go func() {
			defer close(written)
			c.write()
		}()
		select {
		case <-written:
		case <-time.After(lastHistoryLimit):
		}
	case first && pass.Plan.Status.CurrentPhase == v1beta1.PhaseNodeUpgrading && now.holds.Len() == 0 && len(pass.StruckOff) == 0:
		// Every drain may start a new manager, which owes Rancher an answer first.
		c.writeIn(historySettle)
	case now.urgent != last.urgent, now.Upgrade != "" && last.Upgrade == "", !last.holds.IsSuperset(now.holds):
		c.writeIn(0)
	case now.notable != last.notable, !now.holds.Equal(last.holds):
		c.writeIn(historySettle)
	}
}

// seeEnd stands in for a plan's last pass, if a restart or a lost reply has kept that from the history.
func (c *chronicle) seeEnd(plan *v1beta1.UpgradePlan) {
	c.mutex.Lock()
	seen := c.plan != nil && upgradeplan.Finished(c.plan)
	c.mutex.Unlock()
	if !seen {
		c.see(c.env.Begin(plan, &upgrade.Scratch{}))
	}
}

// writeIn brings the next write forward, unless it is due sooner.
func (c *chronicle) writeIn(delay time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if due := time.Now().Add(delay); c.timer == nil || due.Before(c.due) {
		c.stopTimer()
		c.timer, c.due = time.AfterFunc(delay, c.write), due
	}
}

func (c *chronicle) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

func (c *chronicle) write() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mutex.Lock()
	c.stopTimer()
	plan := c.plan
	c.mutex.Unlock()

	ctx, cancel := context.WithTimeout(c.env.Lifetime, passTimeout)
	defer cancel()
	err := kube.Retry(func(err error) bool { return ctx.Err() == nil && !apierrors.IsForbidden(err) }, func() error { return c.update(ctx) })
	current := c.env.Cluster.Plans.Get("", plan.Name)
	over := upgradeplan.Finished(plan) || current == nil || current.UID != plan.UID
	switch {
	case c.env.Lifetime.Err() != nil:
	case err != nil:
		logrus.WithError(err).WithField("plan", plan.Name).Warn("Could not write the plan's history; the upgrade does not need it")
		if c.failures++; !over || c.failures < mostHistoryFailures {
			c.writeIn(min(time.Second<<min(c.failures, 10), historyRound))
		}
	case !over:
		c.failures = 0
		c.writeIn(historyRound)
	}
}

// update stores whatever it can find out, even if it then returns an error for the rest.
func (c *chronicle) update(ctx context.Context) (err error) {
	defer panics.AsError(&err, "the history panicked")
	cluster := c.env.Cluster
	store := history.NewStore(cluster.Client)
	if c.history == nil {
		c.mutex.Lock()
		plan := c.plan
		c.mutex.Unlock()
		if c.history, err = store.Find(ctx, plan.UID); err != nil {
			return err
		}
		if c.history == nil {
			c.history = history.New(plan)
		}
	}
	c.mutex.Lock()
	plan, pending := c.plan, c.pending
	c.pending = nil
	c.mutex.Unlock()
	for _, m := range pending {
		c.untold = append(c.untold, c.history.See(plan, m.Sighting, m.at)...)
	}
	tellErr := c.tell(ctx, plan)
	// A plan that never had the record has changed nothing, and must not crowd out those that have.
	if c.history.Upgrade == "" {
		return tellErr
	}

	var events []*corev1.Event
	var eventsErr error
	if now := c.env.Clock.Now(); upgradeplan.Finished(plan) || now.Sub(c.eventsRead) >= historyRound {
		if events, eventsErr = history.ReadEvents(ctx, cluster.Client); eventsErr == nil {
			c.eventsRead = now
		}
	}
	c.history.Update(plan, history.Facts{Jobs: cluster.Jobs.List(), Nodes: cluster.ManagedNodes(), Events: events})
	if c.history.Before.Rancher == "" && c.history.Untouched(plan) {
		c.history.Before.Rancher = rancherVersion(ctx, cluster.Client)
	}
	return errors.Join(tellErr, eventsErr, store.Save(ctx, c.history))
}

func (c *chronicle) tell(ctx context.Context, plan *v1beta1.UpgradePlan) error {
	for ; len(c.untold) > 0; c.untold = c.untold[1:] {
		event := c.untold[0]
		if err := c.env.Cluster.Client.Announce(ctx, plan, contract.OperatorEventSource, event); err != nil {
			return err
		}
		logrus.WithFields(logrus.Fields{"plan": plan.Name, "reason": event.Reason}).Info(event.Message)
	}
	return nil
}

// rancherVersion is the tag of Rancher's image, or empty.
func rancherVersion(ctx context.Context, client *kube.Client) string {
	found, err := kube.Deployments.In(client, contract.RancherNamespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=rancher"})
	if err != nil || len(found) == 0 {
		return ""
	}
	image, _, _ := strings.Cut(found[0].Spec.Template.Spec.Containers[0].Image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag
}

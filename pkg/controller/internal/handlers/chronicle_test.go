package handlers

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// historyServer is an API server that has only the history, and whose writes of it can be held.
type historyServer struct {
	held           sync.Mutex
	stored         atomic.Pointer[[]byte]
	writes, events atomic.Int32
}

func (s *historyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	reply, stored := []byte("{}"), s.stored.Load()
	switch ofHistory := strings.Contains(r.URL.Path, "/configmaps"); {
	case ofHistory && r.Method != http.MethodGet:
		s.held.Lock()
		defer s.held.Unlock()
		if stored != nil {
			body, _ = jsonpatch.MergePatch(*stored, body)
		}
		s.stored.Store(&body)
		s.writes.Add(1)
	case ofHistory && stored == nil:
		w.WriteHeader(http.StatusNotFound)
		reply = []byte(`{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"NotFound","code":404,"details":{"name":"` + history.Name + `"}}`)
	case ofHistory:
		reply = *stored
	case r.Method == http.MethodPost:
		s.events.Add(1)
	}
	_, _ = w.Write(reply)
}

func TestTheHistoryHoldsUpNoPassAndOutlivesItsManager(t *testing.T) {
	const patience, tick = time.Minute, 5 * time.Millisecond
	api := &historyServer{}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	cluster, err := caches.New(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	env := &upgrade.Env{Cluster: cluster, Clock: clock.RealClock{}, Lifetime: t.Context()}

	plan := &v1beta1.UpgradePlan{ObjectMeta: metav1.ObjectMeta{Name: "up", UID: "uid"}, Spec: v1beta1.UpgradePlanSpec{Force: true}}
	rec := &record.Record{ID: "uid", Plan: record.Holder{UID: "uid"}}
	stop := record.Stop{Since: metav1.Unix(1e9, 0), Off: "then"}
	rec.AddStoppedVM("a", "ns/db", stop)
	rec.AddStoppedVM("a", "ns/spared", record.Stop{})
	see := func(c *chronicle, struck ...vms.Stopped) {
		pass := env.Begin(plan, &upgrade.Scratch{})
		pass.Record, pass.StruckOff = rec, struck
		c.see(pass)
	}
	stored := func() *history.Plan {
		found, err := history.NewStore(cluster.Client).Find(t.Context(), plan.UID)
		require.NoError(t, err)
		return found
	}

	api.held.Lock()
	first := newChronicle(env)
	see(first)
	require.Eventually(t, func() bool { return api.events.Load() == 1 }, patience, tick, "the override is told while the write hangs")
	see(first)
	api.held.Unlock()
	require.Eventually(t, func() bool { return api.writes.Load() == 1 }, patience, tick)

	second := newChronicle(env)
	see(second)
	first.write()
	second.write()
	assert.EqualValues(t, 1, api.writes.Load(), "nothing has changed")
	assert.EqualValues(t, 1, api.events.Load())

	api.held.Lock()
	rec.StrikeOff("ns/db")
	rec.StrikeOff("ns/spared")
	plan.Status = v1beta1.UpgradePlanStatus{
		CurrentPhase: v1beta1.PhaseSucceeded, Conditions: []metav1.Condition{{Type: v1beta1.ConditionAvailable, Status: metav1.ConditionFalse}},
	}
	see(second, vms.Stopped{ID: "ns/db", Stop: stop, Fate: vms.Running}, vms.Stopped{ID: "ns/spared", Fate: vms.StillUp})
	assert.False(t, stored().Finished, "the plan's last pass has gone on without the write")
	api.held.Unlock()
	require.Eventually(t, func() bool { return api.writes.Load() == 2 }, patience, tick)
	final := stored()
	assert.True(t, final.Finished)
	require.Len(t, final.Outages, 1)
	assert.Equal(t, "ns/db a Restarted", final.Outages[0].VM+" "+final.Outages[0].Node+" "+string(final.Outages[0].Outcome))
}

func TestTheNextManagerRecordsTheEndThatTheLastOneMissed(t *testing.T) {
	server := httptest.NewServer(&historyServer{})
	t.Cleanup(server.Close)
	cluster, err := caches.New(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	plan := &v1beta1.UpgradePlan{ObjectMeta: metav1.ObjectMeta{Name: "up", UID: "uid"}}
	store, begun := history.NewStore(cluster.Client), history.New(plan)
	begun.Upgrade = "uid"
	require.NoError(t, store.Save(t.Context(), begun))

	plan.Status = v1beta1.UpgradePlanStatus{
		CurrentPhase: v1beta1.PhaseSucceeded, Conditions: []metav1.Condition{{Type: v1beta1.ConditionAvailable, Status: metav1.ConditionFalse}},
	}
	newChronicle(&upgrade.Env{Cluster: cluster, Clock: clock.RealClock{}, Lifetime: t.Context()}).seeEnd(plan)
	assert.Eventually(t, func() bool {
		found, _ := store.Find(t.Context(), plan.UID)
		return found != nil && found.Finished
	}, time.Minute, 5*time.Millisecond)
}

package judge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRule11Obeyed(t *testing.T) {
	const (
		aborted = " on m1 after the plan had been aborted or deleted"
		paused  = " on m1 although the node was paused"
	)
	abort := func(a *actor) { a.patch(thePlans, a.plan, `metadata: {annotations: {%sabort: "true"}}`, ours) }
	pause := func(a *actor) { a.patch(thePlans, a.plan, `spec: {nodeUpgradeOption: {pauseNodes: [m1]}}`) }
	closeWindow := func(a *actor) {
		a.patch(thePlans, a.plan, `spec: {nodeUpgradeOption: {window: {start: "00:00", end: "24:00", days: [%s]}}}`, time.Now().UTC().AddDate(0, 0, 3).Weekday())
	}
	takeBack := func(a *actor) { a.patch(thePlans, a.plan, `metadata: {annotations: null}`) }
	do := func(act Act) func(*actor) { return func(a *actor) { a.judge.Requesting(a.pod, act, "") } }
	look, migrate, writeOS := (*actor).look, do(Migrate), do(WriteOS)
	newJob := func(a *actor) { a.job("pre-drain", "m1") }
	empty := func(a *actor) { a.migrate("m1") }
	managerLooks := func(a *actor) {
		a.read(Caller{"system:serviceaccount:harvester-system:harvester-upgrade-manager", "manager", "m2"}, thePlans, a.plan)
	}
	answer := func(a *actor) { a.answerPre("m1") }
	evacuate := func(a *actor) { job := a.job("pre-drain", "m1"); migrate(a); empty(a); a.succeed(job) }
	resume := func(a *actor) { a.failAndHold(); a.claim("two") }
	reachNodes := func(a *actor) { a.phase("NodeUpgrading") }
	pausePlan := func(a *actor) { a.patch(thePlans, a.plan, `metadata: {annotations: {%spaused: "true"}}`, ours) }
	keep := func(order string) func(*actor) {
		return func(a *actor) { a.status(thePlans, a.plan, `orders: {%s}`, order) }
	}
	commit := func(although string, hold func(*actor)) performance {
		return performance{
			name: "the cluster is upgraded although " + although, after: "claimed", act: func(a *actor) { hold(a); a.phase("ClusterUpgrading") },
			want: []string{"rule 11: plan up began to upgrade the cluster although " + although},
		}
	}
	// turn plays moves once m1 has a slot and a Job.
	turn := func(name, want string, moves ...func(*actor)) performance {
		p := performance{name: name, after: "m1 has a slot", act: func(a *actor) {
			newJob(a)
			for _, move := range moves {
				move(a)
			}
		}}
		if want != "" {
			p.want = []string{"rule 11: " + want}
		}
		return p
	}
	judgeAll(t, []performance{
		{name: "each disruption after an abort that was seen", after: "m1 has a slot",
			act: func(a *actor) {
				newJob(a)
				abort(a)
				for _, act := range []Act{StopVM, Migrate, RequestRKE2, WriteOS, ArmReboot} {
					a.look()
					do(act)(a)
				}
			},
			want: []string{
				"rule 11: a VM was stopped" + aborted, "rule 11: a migration was created" + aborted, "rule 11: RKE2 was asked for" + aborted,
				"rule 11: an OS write was begun" + aborted, "rule 11: a reboot was armed" + aborted,
			}},
		turn("no look at all", "an OS write was begun"+aborted, abort, writeOS),
		turn("the plan is gone", "an OS write was begun"+aborted, func(a *actor) { a.remove(thePlans, "up") }, writeOS),
		turn("one look for two disruptions", "a reboot was armed"+aborted, look, writeOS, abort, do(ArmReboot)),
		turn("a look from long ago", "an OS write was begun"+aborted, look, abort,
			func(a *actor) { a.judge.now = func() time.Time { return time.Now().Add(time.Hour) } }, writeOS),
		turn("an abort is taken back too late", "an OS write was begun"+aborted, abort, func(a *actor) { a.phase("Failed") }, takeBack, look, writeOS),
		turn("right: an abort just after the look of a batch", "", look, abort, migrate, migrate),
		turn("right: an abort is taken back", "", abort, takeBack, writeOS),
		turn("right: the owner migrates a VM", "", abort, func(a *actor) { a.judge.Requesting(owner, Migrate, "") }),

		turn("the hook of a Job that ended after the abort", "the pre-hook was answered"+aborted,
			func(a *actor) { job := a.job("pre-drain", "m1"); empty(a); managerLooks(a); abort(a); a.succeed(job) }, answer),
		turn("the hook without a look", "the pre-hook was answered"+aborted, evacuate, abort, managerLooks, answer),
		turn("right: an abort just after the manager's look", "", evacuate, managerLooks, abort, answer),

		turn("a pause before the first migration", "a migration was created"+paused, look, pause, look, migrate),
		turn("a pause by the built-in annotation", "a migration was created"+paused, func(a *actor) {
			a.patch(thePlans, "up", `metadata: {annotations: {harvesterhci.io/node-upgrade-pause-map: '{"m1": "pause"}'}}`)
		}, migrate),
		turn("a pause of the whole plan", "a migration was created on m1 although the plan was paused", pausePlan, look, migrate),
		turn("a pause that only the status still has", "a migration was created"+paused, keep("pausedNodes: [m1]"), look, migrate),
		turn("the status forgets a pause", "plan up forgot an order that nobody had lifted", keep("paused: true"), keep("paused: null")),
		turn("right: a pause is lifted", "", keep("paused: true"), func(a *actor) {
			a.patch(thePlans, a.plan, `metadata: {annotations: {%spaused: "false"}}`, ours)
		}, keep("paused: null"), look, migrate),
		commit("it was only to prepare", func(a *actor) { a.patch(thePlans, a.plan, `spec: {prepareOnly: true}`) }),
		commit("the plan was paused", pausePlan),
		commit("the window was closed", closeWindow),
		turn("a closed window", "a migration was created on m1 although the window was closed", closeWindow, look, migrate),
		turn("a pause before the node was found empty", "an OS write was begun"+paused, empty, pause, look, writeOS),
		turn("right: a pause just after the look", "", look, pause, migrate),
		turn("right: a turn under way finishes", "", migrate, pause, closeWindow, look, migrate, look, writeOS),
		turn("right: a node that was found empty finishes", "", empty, look, pause, look, writeOS),

		turn("a retry ignores its pause", "an OS write was begun"+paused, migrate, resume, pause, reachNodes, newJob, look, writeOS),
		turn("a retry answers for a paused node", "the pre-hook was answered"+paused, evacuate, resume, pause, reachNodes, answer),
		turn("right: a retry is paused after it has gone on", "", migrate, resume, reachNodes, pause, newJob, look, writeOS),
		{name: "a later round ignores a pause", after: "m1 released",
			act: func(a *actor) {
				pause(a)
				a.ask("m1")
				a.giveSlot("m1")
				newJob(a)
				a.look()
				migrate(a)
			},
			want: []string{"rule 11: a migration was created" + paused}},
	})
}

func TestAWindowGoesByItsZoneAndItsOpeningDay(t *testing.T) {
	night := window{Days: []string{"Thu-Sat"}, Start: "22:00", End: "2:00", TimeZone: "Europe/Berlin"}
	for moment, open := range map[string]bool{
		"2026-01-03T20:59:59Z": false, "2026-01-03T21:00:00Z": true, "2026-01-04T00:59:59Z": true,
		"2026-01-04T01:00:00Z": false, "2026-01-01T00:30:00Z": false, "2026-01-04T21:30:00Z": false,
	} {
		at, err := time.Parse(time.RFC3339, moment)
		assert.NoError(t, err)
		assert.Equal(t, open, night.open(at), moment)
		assert.True(t, (&window{Start: "06:00", End: "06:00"}).open(at))
	}
}

package judge

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Rule 11: no disruption begins after a pause, an abort or a closed window has been stored.
//
// Nothing reads and acts at once. So a disruption is excused if the Job's last look at the plan
// showed no such word, and served no other disruption. A pause and a window hold a node only until
// its turn is under way.

// view is what one look at a plan showed.
type view struct {
	plan            types.UID
	calledOff, held bool
}

type obedience struct {
	views map[*look]view
	// latest has each pod's last look, by node.
	latest map[string]map[string]*look
	// managerLooked is when the manager last saw that a plan may go on.
	managerLooked map[types.UID]time.Time
	// aborted says since when each plan is called off.
	aborted map[types.UID]state
	courses map[*turn]*course
	// now is the time of the latest event that has one.
	now time.Time
}

// course is how far a turn has come.
type course struct {
	// underWayIn is the last plan in which the turn has disrupted its node or found it empty.
	underWayIn types.UID
	wasEmpty   bool
	jobs       []string
	// evacuated is when the pre-drain Job succeeded.
	evacuated revision
}

func newObedienceCheck() check {
	o := &obedience{
		views: map[*look]view{}, latest: map[string]map[string]*look{}, managerLooked: map[types.UID]time.Time{},
		aborted: map[types.UID]state{}, courses: map[*turn]*course{},
	}
	return func(w *world, e *event, complain complain) {
		if e.arrived.After(o.now) {
			o.now = e.arrived
		}
		if _, p, ok := plans.written(e); ok {
			// An abort that is taken back after the plan has failed changes nothing.
			was := o.aborted[e.object.uid]
			o.aborted[e.object.uid] = was.set(p.aborted() || e.object.deleting || was.holds && p.ended(), e.revision)
		} else if e.source == plans.source && e.before != nil {
			o.aborted[e.before.uid] = o.aborted[e.before.uid].set(true, e.revision)
		}
		switch fact := e.fact.(type) {
		case *look:
			o.noteLook(w, fact)
		case disruption:
			o.judgeJob(w, fact, complain)
		}
		if node, pre, _ := approvals(w, e); pre && w.upgrade != nil {
			o.judgeAnswer(w, node, complain)
		}
		o.followTurns(w, e)
	}
}

func (o *obedience) course(w *world, node string) *course {
	t := w.upgrade.turn(node)
	if o.courses[t] == nil {
		o.courses[t] = &course{}
	}
	return o.courses[t]
}

func (o *obedience) noteLook(w *world, l *look) {
	read := w.objects[plans.source][l.plan]
	if read == nil {
		return
	}
	v := view{read.uid, o.aborted[read.uid].holds, plans.viewOf(read).holds(l.Node, l.at) != ""}
	o.views[l] = v
	if l.isJob() {
		if o.latest[l.Node] == nil {
			o.latest[l.Node] = map[string]*look{}
		}
		o.latest[l.Node][l.Pod] = l
	} else if !v.calledOff && l.at.After(o.managerLooked[v.plan]) {
		o.managerLooked[v.plan] = l.at
	}
}

// followTurns finds the turns that get under way without a disruption.
func (o *obedience) followTurns(w *world, e *event) {
	p := w.holder()
	if p == nil {
		return
	}
	holder := w.record().Plan.UID
	_, j, jobWritten := jobs.written(e)
	for node := range w.upgrade.holders {
		c, getsJob := o.course(w, node), jobWritten && e.created() && j.node() == node && (j.evacuates() || j.upgradesOS())
		if getsJob {
			c.jobs = append(c.jobs, nameOf(e.key))
		}
		if c.evacuated == 0 && w.upgrade.turn(node).evacuated {
			c.evacuated = e.revision
		}
		switch c.underWayIn {
		case holder:
		case "":
			if !c.wasEmpty && (e.source == instances.source || slices.Contains(e.slotsGiven, node) || getsJob) {
				c.wasEmpty = len(w.runningOn(node)) == 0
			}
			if c.wasEmpty && o.sawNoHold(c, node, holder) {
				c.underWayIn = holder
			}
		default:
			// A plan that resumes decides once whether the node goes on.
			if (getsJob || p.reached("NodeUpgrading")) && p.holds(node, o.now) == "" {
				c.underWayIn = holder
			}
		}
	}
}

// sawNoHold reports whether a pod of the turn's Jobs last saw the node free to go.
func (o *obedience) sawNoHold(c *course, node string, plan types.UID) bool {
	for pod, l := range o.latest[node] {
		// A pod's name is its Job's, which may be cut, and five more characters.
		base := pod[:max(0, len(pod)-5)]
		ofTurn := slices.ContainsFunc(c.jobs, func(job string) bool { return strings.HasPrefix(job+"-", base) })
		if v := o.views[l]; ofTurn && v.plan == plan && !v.held {
			return true
		}
	}
	return false
}

func (o *obedience) judgeJob(w *world, d disruption, complain complain) {
	v, looked := o.views[d.look]
	if r := w.record(); !looked && r != nil {
		v.plan = r.Plan.UID
	}
	fresh := looked && d.fresh
	if o.aborted[v.plan].holds && (!fresh || v.calledOff) {
		complain("%s on %s after the plan had been aborted or deleted", d.act, d.node)
	}
	o.begin(w, d.act, d.node, d.at, fresh && !v.held, complain)
}

// judgeAnswer excuses an abort that came after the answer was due and the manager had looked. Its
// handlers read side by side, so its last look need not be that of the one that answers.
func (o *obedience) judgeAnswer(w *world, node string, complain complain) {
	plan := w.record().Plan.UID
	abort := o.aborted[plan]
	if abort.holds && (abort.changed < o.course(w, node).evacuated || o.now.Sub(o.managerLooked[plan]) > lookLimit) {
		complain("%s on %s after the plan had been aborted or deleted", answerPreHook, node)
	}
	o.begin(w, answerPreHook, node, o.now, false, complain)
}

// begin judges the first disruption of a turn in the present plan.
func (o *obedience) begin(w *world, act Act, node string, at time.Time, excused bool, complain complain) {
	p := w.holder()
	if p == nil {
		return
	}
	c, holder := o.course(w, node), w.record().Plan.UID
	if word := p.holds(node, at); word != "" && c.underWayIn != holder && !excused {
		complain("%s on %s although %s", act, node, word)
	}
	c.underWayIn = holder
}

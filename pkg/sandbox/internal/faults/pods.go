package faults

import (
	"context"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
)

const (
	managerRole = "manager"
	clusterRole = "cluster-upgrade"
	repoRole    = "repo"

	leaseNamespace = "harvester-system"
	leaseName      = "harvester-upgrade-manager"
	leasePoll      = 100 * time.Millisecond
	// longestThawDelay is how far a new leader may get before the old one wakes up.
	longestThawDelay = 8 * time.Second
)

var (
	// killChances are those of a Job's first pod, second pod and so on. The Job controller waits
	// 10 s after one failure and twice as long after each further one, so later pods are spared.
	killChances = []float64{0.5, 0.15}
	// usualRequests is a little under what a subcommand asks of the API server. Counting requests
	// puts a kill at the same step on a slow machine and on a fast one.
	usualRequests = map[string]int{clusterRole: 250, "single-node-upgrade": 40, "pre-drain": 25, "post-drain": 12, "restore-vm": 5}
)

// pod is one process of a pod.
type pod struct {
	*process.Process
	name string
	// role is "manager", or a subcommand of the toolkit.
	role string
	// job-kill strikes killDelay after requestsLeft has come down to 0.
	requestsLeft atomic.Int64
	killDelay    time.Duration
}

func (p *pod) isManager() bool { return p.role == managerRole }

func (p *pod) ended() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func (i *Injector) pod(namespace, name string) *pod {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.pods[namespace+"/"+name]
}

// PodStarted takes note of a process, and settles whether job-kill will end it.
func (i *Injector) PodStarted(run kubelet.PodRun, running *process.Process) {
	p := &pod{Process: running, name: run.Name, role: managerRole}
	if run.Command[0] == "upgrade-toolkit" && len(run.Command) > 1 {
		p.role = run.Command[1]
		if i.on(JobKill) {
			i.doom(p, run.Node)
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.pods[run.Namespace+"/"+run.Name] = p
}

func (i *Injector) doom(p *pod, node string) {
	if p.role == clusterRole || p.role == repoRole {
		node = "wherever it is scheduled"
	}
	dice, try := i.nextDice(JobKill, p.role, node)
	// The longest Job always loses a pod, so that the fault strikes with any seed.
	certain := p.role == clusterRole && try == 0
	if !certain && (try >= len(killChances) || dice.Float64() >= killChances[try]) {
		return
	}
	switch requests := usualRequests[p.role]; {
	case requests > 0:
		p.killDelay = upTo(dice, 30*time.Millisecond)
		p.requestsLeft.Store(int64(1 + dice.IntN(requests)))
		return
	case p.role == repoRole:
		p.killDelay = upTo(dice, 20*time.Second)
	default:
		p.killDelay = upTo(dice, 300*time.Millisecond)
	}
	i.killSoon(p)
}

func (i *Injector) countRequest(p *pod) {
	if p.requestsLeft.Add(-1) == 0 {
		i.killSoon(p)
	}
}

func (i *Injector) killSoon(p *pod) {
	i.spawn(func() {
		if sleep(i.life, p.killDelay) && !p.ended() {
			i.Strike(JobKill, "pod %s", p.name)
			p.Kill()
		}
	})
}

// freezeIfDue freezes the leader at the worst moment: it has checked all that it means to, and its
// write is on the way. The write goes on when the leader does.
func (i *Injector) freezeIfDue(c call) {
	// Every upgrade takes more writes than this.
	const fewestWrites, perNode = 35, 8
	if !i.on(TwoManagers) {
		return
	}
	dice := i.Dice(TwoManagers)
	i.mu.Lock()
	i.managerWrites++
	due := i.managerWrites > dice.IntN(fewestWrites+perNode*i.opts.Nodes) && i.strikes[TwoManagers] == 0 && !i.freezing
	i.freezing = i.freezing || due
	i.mu.Unlock()

	thawed := make(chan struct{})
	if due && i.spawn(func() {
		defer close(thawed)
		i.freeze(c, upTo(dice, longestThawDelay))
		i.mu.Lock()
		defer i.mu.Unlock()
		i.freezing = false
	}) {
		<-thawed
	}
}

// freeze does not count if the leader is evicted or rebooted before another manager has taken over.
func (i *Injector) freeze(c call, thawDelay time.Duration) {
	defer c.pod.Freeze()()
	for !i.leaseLost(c.pod) {
		if !sleep(i.life, leasePoll) || c.pod.ended() {
			return
		}
	}
	if sleep(i.life, thawDelay); !c.pod.ended() {
		i.Strike(TwoManagers, "thawed %s %s after it lost the Lease, and let through %s", c.pod.name, thawDelay.Round(time.Millisecond), c)
	}
}

func (i *Injector) leaseLost(p *pod) bool {
	ctx, cancel := context.WithTimeout(i.life, time.Minute)
	defer cancel()
	lease, err := i.opts.Client.CoordinationV1().Leases(leaseNamespace).Get(ctx, leaseName, metav1.GetOptions{})
	if err != nil {
		return false
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	return holder != "" && holder != p.name
}

// Package faults makes trouble for the manager and the toolkit: it kills and freezes their processes,
// and spoils their requests. The stand-ins and the judge are spared, but for the API server's restarts.
package faults

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

// Name is the name of a fault.
type Name string

// The faults.
const (
	CrashEveryWrite Name = "crash-every-write"
	LostReply       Name = "lost-reply"
	APIErrors       Name = "api-errors"
	StaleCache      Name = "stale-cache"
	APIRestart      Name = "api-restart"
	TwoManagers     Name = "two-managers"
	JobKill         Name = "job-kill"
	// Operator is played by the package of that name.
	Operator Name = "operator"
)

// All lists the faults that "all" stands for: those under which a run ends like a clean one.
func All() []Name {
	return []Name{CrashEveryWrite, LostReply, APIErrors, StaleCache, APIRestart, TwoManagers, JobKill}
}

// Known lists every fault.
func Known() []Name { return append(All(), Operator) }

// Parse reads the names of faults, or "all".
func Parse(words []string) ([]Name, error) {
	for _, word := range words {
		if word != "all" && !slices.Contains(Known(), Name(word)) {
			return nil, fmt.Errorf("there is no fault %q: choose all, or from %v", word, Known())
		}
	}
	return slices.DeleteFunc(Known(), func(name Name) bool {
		inAll := slices.Contains(words, "all") && slices.Contains(All(), name)
		return !inAll && !slices.Contains(words, string(name))
	}), nil
}

// Options say which faults strike, and what they can reach.
type Options struct {
	Faults []Name
	Seed   uint64
	// Client is an administrator's, and leads straight to the API server.
	Client           kubernetes.Interface
	RestartAPIServer func(context.Context) error
	// Nodes is the size of the cluster.
	Nodes int
	// Logf is told of each strike.
	Logf func(format string, args ...any)
}

// Injector makes the faults strike between Arm and Stop.
type Injector struct {
	opts  Options
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// restarting is held while the API server restarts.
	restarting sync.Mutex

	mu      sync.Mutex
	armed   bool
	strikes map[Name]int
	// turns counts how often each decision has come up.
	turns map[string]int
	// pods holds the latest process of each pod, by namespace/name.
	pods map[string]*pod
	// managerWrites counts the writes that managers have sent.
	managerWrites int
	freezing      bool
	failure       error
}

// New prepares the faults. Only stale-cache begins at once, because watches outlast the start.
func New(opts Options) *Injector {
	i := &Injector{opts: opts, strikes: map[Name]int{}, turns: map[string]int{}, pods: map[string]*pod{}}
	i.life, i.end = context.WithCancel(context.Background())
	for _, name := range opts.Faults {
		i.strikes[name] = 0
	}
	return i
}

// Arm lets the faults strike a cluster that has started.
func (i *Injector) Arm(managementNodes []*host.Host) {
	i.mu.Lock()
	i.armed = true
	i.mu.Unlock()
	if i.on(APIRestart) {
		for _, h := range managementNodes {
			before, _ := h.Watch()
			i.spawn(func() { i.restartWith(h, before) })
		}
	}
}

// Stop returns once no manager is frozen and the API server is back. It gives how often each fault struck.
func (i *Injector) Stop() (map[Name]int, error) {
	i.mu.Lock()
	i.armed = false
	i.mu.Unlock()
	i.end()
	i.tasks.Wait()
	i.mu.Lock()
	defer i.mu.Unlock()
	return maps.Clone(i.strikes), i.failure
}

func (i *Injector) chosen(fault Name) bool { return slices.Contains(i.opts.Faults, fault) }

func (i *Injector) on(fault Name) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.armed && i.chosen(fault)
}

// Strike logs and counts a strike.
func (i *Injector) Strike(fault Name, format string, args ...any) {
	i.opts.Logf("%s: %s", fault, fmt.Sprintf(format, args...))
	i.mu.Lock()
	defer i.mu.Unlock()
	i.strikes[fault]++
}

// spawn starts a task that Stop waits for, unless it is too late for that.
func (i *Injector) spawn(task func()) (started bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.armed {
		return false
	}
	i.tasks.Add(1)
	go func() {
		defer i.tasks.Done()
		task()
	}()
	return true
}

// Dice gives the random numbers for one decision. They depend on the seed and the key alone, so
// the order in which decisions come up does not matter.
func (i *Injector) Dice(fault Name, key ...string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s %q", i.opts.Seed, fault, key))))
}

// nextDice is Dice for a decision that comes up again and again. turn counts from 0.
func (i *Injector) nextDice(fault Name, key ...string) (dice *rand.Rand, turn int) {
	decision := string(fault) + " " + strings.Join(key, " ")
	i.mu.Lock()
	defer i.mu.Unlock()
	turn = i.turns[decision]
	i.turns[decision]++
	return i.Dice(fault, decision, fmt.Sprint(turn)), turn
}

func upTo(dice *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(longest)))
}

// sleep reports whether the whole time has passed.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// restartWith restarts the API server as a node gets its new RKE2, or else as it reboots.
func (i *Injector) restartWith(h *host.Host, before host.State) {
	const limit = 5 * time.Minute
	withRKE2 := i.Dice(APIRestart, h.Name()).IntN(2) == 0
	for {
		state, changed := h.Watch()
		if !state.Up || state.BootID != before.BootID || withRKE2 && state.Kubernetes != before.Kubernetes {
			break
		}
		select {
		case <-changed:
		case <-i.life.Done():
			return
		}
	}
	i.restarting.Lock()
	defer i.restarting.Unlock()
	i.Strike(APIRestart, "as %s upgrades", h.Name())
	// A restart that has begun must end, for the judge needs the API server.
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := i.opts.RestartAPIServer(ctx); err != nil {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.failure = fmt.Errorf("restart the API server: %w", err)
	}
}

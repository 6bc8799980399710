// Package standin holds what all stand-ins are made of: caches that show their
// own writes, and loops that look at everything afresh whenever something changes.
package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const settleTimeout = 3 * time.Minute

// Cluster is a connection to the API server with the caches and loops built on it.
type Cluster struct {
	// Config has no rate limit and prints no warnings.
	Config *rest.Config

	client dynamic.Interface
	stores map[storeKey]watcher
	loops  []*Loop
	writes atomic.Int64
	// running counts every goroutine, so that none outlives Run.
	running sync.WaitGroup
}

type watcher interface {
	watch(ctx context.Context)
	listed() <-chan struct{}
}

// Connect makes no request yet.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.UserAgent = "sandbox-neighbours"
	config.WarningHandler = rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{Config: config, client: client, stores: map[storeKey]watcher{}}, nil
}

// Run runs the loops until the context ends.
func (c *Cluster) Run(ctx context.Context) {
	defer c.running.Wait()
	if c.fillCaches(ctx) != nil {
		return
	}
	for _, loop := range c.loops {
		c.spawn(func() { loop.run(ctx) })
	}
	<-ctx.Done()
}

// Settle runs the loops in turn until a round writes nothing, and nothing that it reads changes meanwhile.
func (c *Cluster) Settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer c.running.Wait()
	defer cancel()
	if err := c.fillCaches(ctx); err != nil {
		return err
	}
	var lastErr error
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		before := c.writes.Load()
		err := Each(c.loops, func(loop *Loop) error { return loop.pass(ctx) })
		if ctx.Err() == nil {
			lastErr = err
		}
		return err == nil && c.writes.Load() == before && !slices.ContainsFunc(c.loops, (*Loop).due), nil
	})
	if err != nil {
		return fmt.Errorf("the stand-ins did not settle: %w", errors.Join(err, lastErr))
	}
	return nil
}

func (c *Cluster) fillCaches(ctx context.Context) error {
	for _, store := range c.stores {
		c.spawn(func() { store.watch(ctx) })
	}
	for key, store := range c.stores {
		select {
		case <-store.listed():
		case <-ctx.Done():
			return fmt.Errorf("list %s: %w", key.kind.resource().GroupResource(), ctx.Err())
		}
	}
	return nil
}

func (c *Cluster) spawn(work func()) {
	c.running.Add(1)
	go func() {
		defer c.running.Done()
		work()
	}()
}

// Each calls do for every item, so that one failure does not hold up the rest.
func Each[T any](items []T, do func(T) error) error {
	var errs []error
	for _, item := range items {
		errs = append(errs, do(item))
	}
	return errors.Join(errs...)
}

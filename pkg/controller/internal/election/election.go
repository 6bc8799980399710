// Package election makes sure that one manager acts at a time, whether embedded or standalone.
package election

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// LeaseName is the Lease in harvester-system that all managers share.
const LeaseName = contract.LeaseName

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// retryPeriod is short because every drain may evict the leader.
	retryPeriod = 500 * time.Millisecond
)

// Lead does a leader's work. Its context ends when the Lease is lost.
type Lead func(term context.Context) error

// Run calls prepare before each try for the Lease, and what that returns once this process has won.
// Both contexts end with the term. Losing ends neither Run nor the process. Run returns when ctx
// ends and the Lease is released.
func Run(ctx context.Context, config *rest.Config, identity string, prepare func(context.Context) (Lead, error)) error {
	config = rest.CopyConfig(config)
	// One request that hangs must not use up the whole time for renewing.
	config.Timeout = renewDeadline / 3
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	leases, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := contend(ctx, newLock(ctx, client, leases, identity), prepare); err != nil {
			return err
		}
	}
	return nil
}

// contend waits for the Lease and serves one term.
func contend(ctx context.Context, lock resourcelock.Interface, prepare func(context.Context) (Lead, error)) error {
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	lead, err := prepare(ctx)
	if err != nil {
		return err
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:            lock,
		LeaseDuration:   leaseDuration,
		RenewDeadline:   renewDeadline,
		RetryPeriod:     retryPeriod,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) {
				defer resign()
				logrus.WithField("identity", lock.Identity()).Info("The upgrade manager is leading")
				if err := lead(term); err != nil && term.Err() == nil {
					logrus.WithError(err).Error("The upgrade manager could not start, and will try again")
					select {
					case <-term.Done():
					case <-time.After(renewDeadline):
					}
				}
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	return nil
}

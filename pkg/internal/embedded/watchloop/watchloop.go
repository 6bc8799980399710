// Package watchloop repeats a piece of work whenever certain objects change. It is for the small loops
// that run whoever holds the managers' Lease. They read live, so it caches nothing.
package watchloop

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/util/panics"
)

const passTimeout = time.Minute

// The plans, and the record.
var (
	Plans  = kube.WatchAll(kube.UpgradePlans, "")
	Record = kube.WatchOne(kube.ConfigMaps, contract.HarvesterNamespace, record.Name)
)

// Loop is work, and what wakes it.
type Loop struct {
	Name    string
	Sources []kube.Source
	// Pass runs at the start, after changes, and again after an error or a panic.
	Pass func(context.Context) error
}

// Run returns when ctx has ended and no pass is under way.
func (l Loop) Run(ctx context.Context, client *kube.Client) error {
	changed := make(chan struct{}, 1)
	for _, source := range l.Sources {
		go source.Follow(ctx, client, changed)
	}
	backoff, lastLogged := kube.NewBackoff(), ""
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := l.passOnce(ctx); err == nil {
			backoff, lastLogged = kube.NewBackoff(), ""
		} else {
			if err.Error() != lastLogged && !apierrors.IsConflict(err) && ctx.Err() == nil {
				lastLogged = err.Error()
				logrus.WithError(err).Warnf("The upgrade manager's %s will try again", l.Name)
			}
			retry = time.After(backoff.Step())
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
	return nil
}

func (l Loop) passOnce(ctx context.Context) (err error) {
	defer panics.AsError(&err, "panic")
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	return l.Pass(ctx)
}

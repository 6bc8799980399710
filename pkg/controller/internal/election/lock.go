package election

import (
	"context"
	"sync/atomic"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// politeLock releases only a Lease that is still ours. client-go reads the Lease again before it
// releases, and then blanks it whoever holds it, which would let a third manager act beside that one.
type politeLock struct {
	resourcelock.Interface
	taken atomic.Bool
}

func (l *politeLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.taken.Store(record.HolderIdentity != l.Identity())
	}
	return record, raw, err
}

func (l *politeLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	releases := record.HolderIdentity == ""
	if releases && l.taken.Load() {
		return nil
	}
	err := l.Interface.Update(ctx, record)
	if err == nil {
		l.taken.Store(releases)
	}
	return err
}

package election

import (
	"context"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// politeLock releases only a Lease that is still ours. client-go reads the Lease again before it
// releases, and then blanks it whoever holds it, which would let a third manager act beside that one.
type politeLock struct {
	resourcelock.Interface
}

func (l *politeLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" {
		return l.Interface.Update(ctx, record)
	}
	// A renewal that was cancelled on its way can still land, and cause a conflict.
	return kube.RetryOnConflict(func() error {
		current, _, err := l.Get(ctx)
		if err != nil || current.HolderIdentity != l.Identity() {
			return err
		}
		return l.Interface.Update(ctx, record)
	})
}

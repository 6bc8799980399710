package election

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// overtakenLock is a Lease that someone writes just before our first update.
type overtakenLock struct {
	resourcelock.Interface
	holder, overtaker string
}

func (*overtakenLock) Identity() string { return "us" }

func (l *overtakenLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: l.holder}, nil, nil
}

func (l *overtakenLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.overtaker != "" {
		l.holder, l.overtaker = l.overtaker, ""
		return apierrors.NewConflict(schema.GroupResource{}, LeaseName, nil)
	}
	l.holder = record.HolderIdentity
	return nil
}

func TestAReleaseThatIsOvertaken(t *testing.T) {
	for overtaker, want := range map[string]string{"us": "", "other": "other"} {
		lease := &overtakenLock{holder: "us", overtaker: overtaker}
		require.NoError(t, (&politeLock{lease}).Update(t.Context(), resourcelock.LeaderElectionRecord{}))
		assert.Equal(t, want, lease.holder, "overtaken by %s", overtaker)
	}
}

package election

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// overtakenLock is a Lease that someone writes just before our first update.
type overtakenLock struct {
	resourcelock.Interface
	holder, overtaker string
	renewed           time.Time
}

func (*overtakenLock) Identity() string { return "us" }

func (l *overtakenLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: l.holder, RenewTime: metav1.NewTime(l.renewed)}, nil, nil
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

func TestOnlyASilentHolderWithoutAPodLosesTheLeaseEarly(t *testing.T) {
	for name, c := range map[string]struct {
		silentFor time.Duration
		gone      bool
		want      string
	}{
		"evicted":             {silence, true, ""},
		"just renewed":        {silence - 1, true, "other"},
		"its pod still there": {time.Hour, false, "other"},
	} {
		now := time.Now()
		lease := &overtakenLock{holder: "other", renewed: now}
		lock := &orphanLock{Interface: lease, now: func() time.Time { return now }, gone: func(context.Context, string) bool { return c.gone }}
		for _, want := range []string{"other", c.want} {
			record, _, err := lock.Get(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, record.HolderIdentity, name)
			now = now.Add(c.silentFor)
		}
	}
}

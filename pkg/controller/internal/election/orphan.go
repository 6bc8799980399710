package election

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const (
	// podLabel on the Lease equals the holder's identity if that is the name of its pod.
	podLabel = contract.Prefix + "holder-pod"
	// silence is how long a holder must have failed to renew before its pod is looked for.
	silence = retryPeriod * 3 / 2
)

func newLock(ctx context.Context, client *kube.Client, leases coordinationclient.LeasesGetter, identity string) resourcelock.Interface {
	pods := kube.Pods.In(client, contract.HarvesterNamespace)
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: contract.HarvesterNamespace, Name: LeaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	// After an error, the next manager waits for the Lease to run out.
	if pod, _ := pods.Find(ctx, identity); pod != nil && validation.IsValidLabelValue(identity) == nil {
		lock.Labels = map[string]string{podLabel: identity}
	}
	return &orphanLock{Interface: &politeLock{lock}, now: time.Now, gone: func(ctx context.Context, holder string) bool {
		lease, err := leases.Leases(contract.HarvesterNamespace).Get(ctx, LeaseName, metav1.GetOptions{})
		if err != nil || lease.Labels[podLabel] != holder {
			return false
		}
		pod, err := pods.Find(ctx, holder)
		return pod == nil && err == nil
	}}
}

// orphanLock shows a Lease as free once its holder has fallen silent and the holder's pod is gone.
// Rancher's drain deletes a pod with no grace, which ends its token before it can release the Lease.
type orphanLock struct {
	resourcelock.Interface
	now  func() time.Time
	gone func(ctx context.Context, holder string) bool
	// renewed is the holder's last renewal, by its clock, and seen when that was first read, by ours.
	renewed, seen time.Time
}

func (l *orphanLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil || record.HolderIdentity == "" || record.HolderIdentity == l.Identity() {
		return record, raw, err
	}
	if !record.RenewTime.Time.Equal(l.renewed) {
		l.renewed, l.seen = record.RenewTime.Time, l.now()
	}
	if l.now().Sub(l.seen) >= silence && l.gone(ctx, record.HolderIdentity) {
		record.HolderIdentity = ""
	}
	return record, raw, nil
}

package election

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const (
	// podAnnotation on the Lease equals the holder's identity if that is the name of its pod.
	podAnnotation = contract.Prefix + "holder-pod"
	// silence is how long a holder must have failed to renew before its pod is looked for.
	silence = retryPeriod * 3 / 2
)

func newLock(ctx context.Context, client *kube.Client, leases coordinationclient.LeasesGetter, identity string) resourcelock.Interface {
	pods := kube.Pods.In(client, contract.HarvesterNamespace)
	signed := &signedLeases{LeaseInterface: leases.Leases(contract.HarvesterNamespace)}
	// After an error, the next manager waits for the Lease to run out.
	if pod, _ := pods.Find(ctx, identity); pod != nil {
		signed.pod = pod.Name
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: contract.HarvesterNamespace, Name: LeaseName},
		Client:     signed,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	return &orphanLock{Interface: &politeLock{lock}, now: time.Now, gone: func(ctx context.Context, holder string) bool {
		lease, err := signed.Get(ctx, LeaseName, metav1.GetOptions{})
		if err != nil || lease.Annotations[podAnnotation] != holder {
			return false
		}
		pod, err := pods.Find(ctx, holder)
		return pod == nil && err == nil
	}}
}

// signedLeases names this manager's pod, if it has one, in each renewal. LeaseLock cannot before client-go v0.34.
type signedLeases struct {
	coordinationclient.LeaseInterface
	pod string
}

func (s *signedLeases) Leases(string) coordinationclient.LeaseInterface { return s }

func (s *signedLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, podAnnotation, s.pod)
	return s.LeaseInterface.Update(ctx, lease, options)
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
		logrus.WithField("holder", record.HolderIdentity).Info("The Lease is free, because its holder's pod is gone")
		record.HolderIdentity = ""
	}
	return record, raw, nil
}

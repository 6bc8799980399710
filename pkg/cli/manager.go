package cli

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// leaseSilence is several of a manager's renewals, and of a standby's tries.
const leaseSilence = 3 * time.Second

// managerProbe tells from the managers' Lease whether one is at work. This machine's clock may differ from
// the cluster's, so the times in the Lease prove nothing: it must also be seen to stand still.
type managerProbe struct {
	version string
	since   time.Time
	// renewed is set once the Lease has been seen to change.
	renewed bool
	// forbidden is set while the user may not read it.
	forbidden bool
	verdict   *progress.Manager
}

// look returns nil for a plan that needs no manager, and while it is too early to tell.
func (l *managerProbe) look(ctx context.Context, client *kube.Client, plan *v1beta1.UpgradePlan) *progress.Manager {
	if !needsManager(plan) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	lease, err := kube.Leases.In(client, contract.HarvesterNamespace).Find(ctx, contract.LeaseName)
	if err != nil {
		// No manager can renew while the API server is away.
		*l = managerProbe{forbidden: apierrors.IsForbidden(err)}
		return &progress.Manager{State: progress.ManagerUnknown, Message: err.Error()}
	}
	return l.judge(ptr.Deref(lease, coordinationv1.Lease{}), time.Now())
}

func needsManager(plan *v1beta1.UpgradePlan) bool {
	return !upgradeplan.Finished(plan) || plan.DeletionTimestamp != nil
}

func (l *managerProbe) judge(lease coordinationv1.Lease, now time.Time) *progress.Manager {
	if l.since.IsZero() || lease.ResourceVersion != l.version {
		*l = managerProbe{version: lease.ResourceVersion, since: now, renewed: !l.since.IsZero()}
	}
	var last time.Time
	if lease.Spec.RenewTime != nil {
		last = lease.Spec.RenewTime.UTC()
	}
	held, still := ptr.Deref(lease.Spec.HolderIdentity, "") != "", now.Sub(l.since)
	term := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	switch {
	case held && still < term && (l.renewed || now.Sub(last).Abs() < term):
		return &progress.Manager{State: progress.ManagerRunning}
	case still < leaseSilence:
		return nil
	}
	return &progress.Manager{State: progress.ManagerAbsent, LastSeen: last.Truncate(time.Second)}
}

// follow is look for a command that keeps looking. A hand-over that is soon done is not reported.
func (l *managerProbe) follow(ctx context.Context, client *kube.Client, plan *v1beta1.UpgradePlan, outage error) *progress.Manager {
	if outage != nil || !needsManager(plan) {
		*l = managerProbe{}
		return nil
	}
	last := l.verdict
	manager := l.look(ctx, client, plan)
	// A request that fails as an API server goes down says nothing either.
	if manager == nil || manager.State == progress.ManagerUnknown && !l.forbidden {
		manager = last
	}
	l.verdict = manager
	return manager
}

// findManager looks until it can tell.
func (s session) findManager(ctx context.Context, plan *v1beta1.UpgradePlan) *progress.Manager {
	var l managerProbe
	for {
		if manager := l.look(ctx, s.client, plan); manager != nil || !needsManager(plan) {
			return manager
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
}

const (
	noManager       = "No upgrade manager is running"
	noManagerRemedy = "kubectl get pods -n harvester-system -l " + contract.ManagerSelector +
		"; where the manager is embedded, look at Harvester's own pods"
)

// managerNews returns what is wrong with the manager, if anything, and the detail that goes with it.
func managerNews(manager *progress.Manager) (news, detail string) {
	switch {
	case manager == nil || manager.State == progress.ManagerRunning:
		return "", ""
	case manager.State == progress.ManagerUnknown:
		return "Cannot tell whether an upgrade manager is running", ": " + manager.Message
	case !manager.LastSeen.IsZero():
		detail = " (last seen " + moment(manager.LastSeen) + ")"
	}
	return noManager, detail + ". The plan stands still, and its status may be out of date. That ends by itself if the manager is only moving to another node."
}

func managerText(manager *progress.Manager) string {
	switch news, detail := managerNews(manager); news {
	case "":
		return ""
	case noManager:
		return wrap("", news+detail) + wrapRemedy("  If it lasts  ", noManagerRemedy)
	default:
		return wrap("Note: ", news+detail)
	}
}

package upgrade

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/embedded/installer"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Installer installs what the chart would have, for a manager that runs inside Harvester.
// Its methods are cheap to call on every pass.
type Installer interface {
	// ProvideAccounts makes the ServiceAccounts of the upgrade's pods.
	ProvideAccounts(ctx context.Context, plan string) error
	// ProvideManager starts a dedicated manager, and names its Deployment. Once that is available,
	// the embedded manager's term ends.
	ProvideManager(ctx context.Context, plan string, manager installer.DedicatedManager) (v1beta1.ObjectReference, error)
}

// installerRecheck is how soon a dedicated manager that was deleted while it started is made again.
const installerRecheck = 15 * time.Second

// convertsUpgrades reports whether an Upgrade that nobody has claimed is about to become a plan, and so is
// no built-in upgrade.
func (p *Pass) convertsUpgrades() bool { return p.Installer != nil || p.Record.ConvertsUpgrades() }

// prepareOrHandOver matters only to an embedded manager. It creates the Jobs' ServiceAccounts; or, if the
// upgrade will replace this manager, it starts a dedicated one and waits for that to take over.
func prepareOrHandOver(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Installer == nil || !p.Record.HeldBy(p.Plan) {
		return done(), nil
	}
	if !needsDedicatedManager(p) {
		return done(), p.Installer.ProvideAccounts(ctx, p.Plan.Name)
	}
	if err := p.confirm(ctx); err != nil {
		return Outcome{}, err
	}
	manager := installer.DedicatedManager{
		Image:    p.ownPods().Image,
		Replicas: max(1, min(2, countNodes(p.nodes, foreign.HostsVMs))),
	}
	deployment, err := p.Installer.ProvideManager(ctx, p.Plan.Name, manager)
	if err != nil {
		return Outcome{}, fmt.Errorf("start a dedicated manager: %w", err)
	}
	p.tell("HandingOver", "Handing the plan over to a dedicated manager from image "+manager.Image)
	p.Timers.RecheckIn(installerRecheck)
	return waiting(v1beta1.Blocker{
		Reason:  reasons.DedicatedManagerStarting,
		Object:  deployment,
		Message: "the manager that will finish the upgrade is starting",
		Remedy: fmt.Sprintf("its pods need the image %s; to see why they do not start: kubectl describe pods -n %s -l app.kubernetes.io/name=harvester-upgrade-manager",
			manager.Image, deployment.Namespace),
	}), nil
}

// needsDedicatedManager holds from the first work on the nodes: an ISO that is refused starts none.
func needsDedicatedManager(p *Pass) bool {
	return p.reached(v1beta1.PhaseImagePreloading) && (strings.TrimSpace(p.Plan.Spec.Upgrade) != "" || !p.Record.TargetEmbeds)
}

// awaitMirrorsGone keeps a stock Harvester from finding a mirror Upgrade. It would run one that is
// open, and strip the drain hooks in cleaning up after one that has ended.
func awaitMirrorsGone(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.TargetEmbeds {
		return done(), nil
	}
	upgrades, err := foreign.Upgrades.In(p.Cluster.Client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return Outcome{}, err
	}
	outcome := done()
	for _, upgrade := range upgrades {
		if foreign.MirrorsPlan(upgrade) {
			outcome = waiting(append(outcome.Blockers, v1beta1.Blocker{
				Reason:  reasons.MirrorUpgradeRemains,
				Object:  foreign.Upgrades.Ref(upgrade.Namespace, upgrade.Name),
				Message: "the target release does not embed the upgrade manager, and would take this Upgrade for its own",
				Remedy:  "Harvester's controller deletes it; if it stays, see why: kubectl logs -n harvester-system -l app.kubernetes.io/name=harvester --tail 100",
			})...)
		}
	}
	return outcome, nil
}

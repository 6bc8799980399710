package dashboard

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// upgradeLog has Harvester's own controller collect logs, and the dashboard offer them.
type upgradeLog struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		UpgradeName string `json:"upgradeName"`
	} `json:"spec"`
	Status struct {
		Conditions conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

// startLog creates the UpgradeLog if one is wanted, and returns the edit that notes it on the Upgrade.
// The plan does not wait for it: an upgrade should not fail for want of its logs.
func (p *pass) startLog(ctx context.Context, u *upgrade) (func(*upgrade), error) {
	if u.Status.UpgradeLog != "" || u.Status.Conditions.status(logReady) == metav1.ConditionFalse {
		return unchanged, nil
	}
	log := &upgradeLog{TypeMeta: logKind.TypeMeta(), ObjectMeta: metav1.ObjectMeta{
		Name:            u.Name + "-upgradelog",
		Labels:          map[string]string{harvesterPrefix + "upgrade": contract.LabelValue(u.Name)},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: upgradeKind.TypeMeta().APIVersion, Kind: upgradeKind.Kind, Name: u.Name, UID: u.UID}},
	}}
	log.Spec.UpgradeName = u.Name
	// Harvester's webhook would refuse a second try before the API server could say that it exists.
	logs := logKind.In(p.client, contract.HarvesterNamespace)
	existing, err := logs.Find(ctx, log.Name)
	if existing == nil && err == nil {
		_, err = logs.Create(ctx, log)
	}
	if err != nil {
		return unchanged, fmt.Errorf("create UpgradeLog %s: %w", log.Name, err)
	}
	return func(u *upgrade) {
		u.Status.UpgradeLog = log.Name
		u.annotate(loggingAnnotation, "true")
	}, nil
}

// stopLog ends the collection for an Upgrade that has ended.
func (p *pass) stopLog(ctx context.Context, u *upgrade) error {
	if u.DeletionTimestamp != nil {
		return nil
	}
	if u.Annotations[loggingAnnotation] != "" {
		_, err := logKind.In(p.client, contract.HarvesterNamespace).Edit(ctx, u.Status.UpgradeLog, func(log *upgradeLog) error {
			log.Status.Conditions.set("Stopped", metav1.ConditionTrue, "", "")
			return nil
		})
		if kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("stop UpgradeLog %s: %w", u.Status.UpgradeLog, err)
		}
	}
	return p.edit(ctx, u, func(u *upgrade) {
		delete(u.Annotations, loggingAnnotation)
		// The log's controller overwrites the state when it gets ready, which may be after the end.
		u.setState(stateFailed)
		if u.Status.Conditions.status(completed) == metav1.ConditionTrue {
			u.setState(stateSucceeded)
		}
	})
}

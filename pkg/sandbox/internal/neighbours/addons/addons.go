// Package addons stands in for Harvester's add-on controller.
package addons

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

var addonKind = standin.Kind{APIVersion: "harvesterhci.io/v1beta1", Name: "Addon"}

const (
	enabling  = "AddonEnabling"
	updating  = "AddonUpdating"
	deployed  = "AddonDeploySuccessful"
	disabling = "AddonDisabling"
	disabled  = "AddonDisabled"
)

type addon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Repo          string `json:"repo"`
		Chart         string `json:"chart"`
		Version       string `json:"version"`
		Enabled       bool   `json:"enabled"`
		ValuesContent string `json:"valuesContent"`
	} `json:"spec"`
	Status struct {
		Status     string             `json:"status,omitempty"`
		Conditions standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type controller struct {
	scenario *scenario.Scenario
	addons   *standin.Store[addon]
	// seen is each add-on's generation as last acted on; their status has no field for it.
	seen map[types.UID]int64
	// failed has the add-ons whose Job has failed once.
	failed map[types.UID]bool
}

// Register adds the stand-in's loop to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario) {
	c := &controller{scenario: s, seen: map[types.UID]int64{}, failed: map[types.UID]bool{}}
	c.addons = standin.Watch[addon](cluster.NewLoop("add-on", c.sync), addonKind)
}

func (c *controller) sync(ctx context.Context) error {
	return standin.Each(c.addons.List(), func(a *addon) error {
		generation, known := c.seen[a.UID]
		next := nextStatus(a.Status.Status, a.Spec.Enabled, known && generation != a.Generation || a.Status.Conditions.IsTrue("InProgress"))
		fails := a.Status.Status == updating && next == deployed && a.Name == c.scenario.Fleet.FailingAddon && !c.failed[a.UID]
		// Harvester does nothing more about an add-on that has failed, until it is disabled.
		if stuck := a.Spec.Enabled && a.Status.Conditions.IsTrue("OperationFailed"); next != a.Status.Status && !stuck {
			if _, err := c.addons.UpdateStatus(ctx, a, func(a *addon) { advance(a, next, fails) }); err != nil {
				return err
			}
			c.failed[a.UID] = c.failed[a.UID] || fails
		}
		c.seen[a.UID] = a.Generation
		return nil
	})
}

func advance(a *addon, next string, fails bool) {
	conditions, settled := &a.Status.Conditions, !fails && (next == deployed || next == disabled)
	// An update shows in the conditions first, while the status still says that all is well.
	if !fails && (next != updating || conditions.IsTrue("InProgress")) {
		a.Status.Status = next
	}
	completed := conditions.Get("Completed")
	completed.Type, completed.Status = "Completed", metav1.ConditionFalse
	if settled {
		completed.Status, completed.LastUpdateTime = metav1.ConditionTrue, standin.Timestamp(time.Now())
	}
	conditions.Put(completed)
	conditions.Set("InProgress", !settled && !fails, "", "")
	conditions.Set("OperationFailed", false, "", "")
	if fails {
		conditions.Set("OperationFailed", true, "Error", "addon deployment job helm-install-"+a.Name+" failed")
	}
}

func nextStatus(status string, enabled, changed bool) string {
	switch {
	case !enabled && (status == "" || status == disabled):
		return status
	case !enabled && status == disabling:
		return disabled
	case !enabled:
		return disabling
	case status == deployed && changed:
		return updating
	case status == deployed || status == enabling || status == updating:
		return deployed
	}
	return enabling
}

// Package addons stands in for Harvester's add-on controller.
package addons

import (
	"context"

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
	addons *standin.Store[addon]
	// seen is each add-on's generation as last acted on; their status has no field for it.
	seen map[types.UID]int64
}

// Register adds the stand-in's loop to the cluster.
func Register(cluster *standin.Cluster, _ *scenario.Scenario) {
	c := &controller{seen: map[types.UID]int64{}}
	c.addons = standin.Watch[addon](cluster.NewLoop("add-on", c.sync), addonKind)
}

func (c *controller) sync(ctx context.Context) error {
	return standin.Each(c.addons.List(), func(a *addon) error {
		generation, known := c.seen[a.UID]
		next := nextStatus(a.Status.Status, a.Spec.Enabled, known && generation != a.Generation)
		if next != a.Status.Status {
			_, err := c.addons.UpdateStatus(ctx, a, func(a *addon) {
				settled := next == deployed || next == disabled
				a.Status.Status = next
				a.Status.Conditions.Set("InProgress", !settled, "", "")
				a.Status.Conditions.Set("Completed", settled, "", "")
				a.Status.Conditions.Set("OperationFailed", false, "", "")
			})
			if err != nil {
				return err
			}
		}
		c.seen[a.UID] = a.Generation
		return nil
	})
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

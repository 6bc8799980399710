package harvester

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	logFinalizer = "wrangler.cattle.io/harvester-upgradelog-controller"
	// operatorInstall is how long the logging operator's chart is unready. A real one takes longer.
	operatorInstall = 5 * time.Second
)

type upgradeLog struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		UpgradeName string `json:"upgradeName"`
	} `json:"spec"`
	Status struct {
		Conditions standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type operatorChart struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Chart            string `json:"chart"`
		RepoName         string `json:"repoName"`
		ReleaseName      string `json:"releaseName"`
		DefaultNamespace string `json:"defaultNamespace"`
	} `json:"spec"`
	Status struct {
		Conditions standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type loggingAddon struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Enabled bool `json:"enabled"`
	} `json:"spec"`
}

// logController collects no logs. It plays the operator's ManagedChart, and the writes to the Upgrade.
type logController struct {
	loop     *standin.Loop
	logs     *standin.Store[upgradeLog]
	upgrades *standin.Store[upgrade]
	charts   *standin.Store[operatorChart]
	addons   *standin.Store[loggingAddon]
}

// RegisterLogs adds the controller of UpgradeLogs to the cluster.
func RegisterLogs(cluster *standin.Cluster) {
	c := &logController{}
	c.loop = cluster.NewLoop("upgrade log", func(ctx context.Context) error {
		return standin.Each(c.logs.List(), func(log *upgradeLog) error { return c.sync(ctx, log) })
	})
	c.logs = standin.Watch[upgradeLog](c.loop, standin.Kind{APIVersion: groupVersion, Name: "UpgradeLog"})
	c.upgrades = standin.Watch[upgrade](c.loop, upgradeKind)
	c.charts = standin.Watch[operatorChart](c.loop, standin.Kind{APIVersion: "management.cattle.io/v3", Name: "ManagedChart"})
	c.addons = standin.Watch[loggingAddon](c.loop, standin.Kind{APIVersion: groupVersion, Name: "Addon"})
}

func (c *logController) sync(ctx context.Context, log *upgradeLog) error {
	owner, conditions := c.upgrades.Get(log.Namespace, log.Spec.UpgradeName), log.Status.Conditions
	edit := func(change func(*upgradeLog)) error {
		_, err := c.logs.Update(ctx, log, change)
		return err
	}
	switch {
	case log.DeletionTimestamp != nil:
		if err := c.removeOperator(ctx, log); err != nil {
			return err
		}
		return edit(func(log *upgradeLog) {
			log.Finalizers = slices.DeleteFunc(log.Finalizers, func(finalizer string) bool { return finalizer == logFinalizer })
		})
	case !slices.Contains(log.Finalizers, logFinalizer):
		return edit(func(log *upgradeLog) { log.Finalizers = append(log.Finalizers, logFinalizer) })
	case owner != nil && owner.Labels["harvesterhci.io/read-message"] == "true":
		return c.logs.Delete(ctx, log)
	case !conditions.IsTrue("Started"):
		// A log that is stopped early still gets its operator first.
		if ready, err := c.installOperator(ctx, log); err != nil || !ready {
			return err
		}
		return edit(func(log *upgradeLog) { log.Status.Conditions.Set("Started", true, "", "") })
	case conditions.IsTrue("Stopped"):
		return c.removeOperator(ctx, log)
	case conditions.Get("Stopped").Status == "" && owner != nil:
		// The state is overwritten however far the upgrade has got.
		if _, err := c.upgrades.Update(ctx, owner, func(u *upgrade) {
			metav1.SetMetaDataLabel(&u.ObjectMeta, stateLabel, "LoggingInfraPrepared")
			u.Status.Conditions.Set("LogReady", true, "", "")
		}); err != nil {
			return err
		}
		return edit(func(log *upgradeLog) {
			log.Status.Conditions.Put(standin.Condition{Type: "Stopped", Status: metav1.ConditionUnknown})
			log.Status.Conditions.Set("DownloadReady", true, "", "")
		})
	}
	return nil
}

func operatorName(log *upgradeLog) string { return log.Name + "-operator" }

// installOperator hides the chart from Fleet's stand-in, which would deploy it at once, for as long as it installs.
func (c *logController) installOperator(ctx context.Context, log *upgradeLog) (ready bool, err error) {
	if addon := c.addons.Get("cattle-logging-system", "rancher-logging"); addon != nil && addon.Spec.Enabled {
		return true, nil
	}
	chart, err := c.charts.Fetch(ctx, standin.FleetLocal, operatorName(log))
	if apierrors.IsNotFound(err) {
		chart = &operatorChart{ObjectMeta: standin.Named(standin.FleetLocal, operatorName(log))}
		chart.Labels = map[string]string{"harvesterhci.io/upgradeLog": log.Name, "harvesterhci.io/upgradeLogComponent": "operator", standin.InertLabel: "true"}
		chart.Spec.Chart, chart.Spec.RepoName, chart.Spec.ReleaseName, chart.Spec.DefaultNamespace = "rancher-logging", "harvester-charts", chart.Name, "cattle-logging-system"
		chart, err = c.charts.Create(ctx, chart)
	}
	switch {
	case err != nil:
		return false, err
	case chart.Labels[standin.InertLabel] == "":
		return chart.Status.Conditions.IsTrue("Ready"), nil
	case c.loop.Elapsed(string(chart.UID), operatorInstall):
		_, err = c.charts.Update(ctx, chart, func(chart *operatorChart) { delete(chart.Labels, standin.InertLabel) })
	default:
		_, err = c.charts.UpdateStatus(ctx, chart, func(chart *operatorChart) {
			chart.Status.Conditions.Set("Ready", false, "", "WaitApplied(1) [Cluster fleet-local/local]")
		})
	}
	return false, err
}

func (c *logController) removeOperator(ctx context.Context, log *upgradeLog) error {
	chart, err := c.charts.Fetch(ctx, standin.FleetLocal, operatorName(log))
	if err == nil {
		return c.charts.Delete(ctx, chart)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

package clusterupgrade

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// strandedAfter is longer than Fleet lets Helm work on one of Harvester's charts.
const strandedAfter = 15 * time.Minute

// waitForChart waits until Fleet has deployed a ManagedChart, at the version if one is given.
// It judges by the Bundle: the chart's status is a late copy, which stays Ready when Rancher cannot
// find the new version, and its observedGeneration counts the Bundle's changes.
func waitForChart(ctx context.Context, job *step.Job, name, version string, limit time.Duration) error {
	bundleName := foreign.BundleName(name)
	blocked := func(message, remedy string) []v1beta1.Blocker {
		return []v1beta1.Blocker{{Reason: reasons.ChartNotReady, Object: chartRef(name), Message: message, Remedy: remedy}}
	}
	return job.Wait(ctx, step.Wait{
		On: []kube.Source{
			kube.WatchOne(foreign.ManagedCharts, contract.FleetNamespace, name),
			kube.WatchOne(foreign.Bundles, contract.FleetNamespace, bundleName),
		},
		Every: refreshInterval,
		Limit: limit,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			chart, err := charts(job).Get(ctx, name)
			if err != nil {
				if job.Rehearsing() {
					// Its creation may have been a dry run.
					return nil, kube.IgnoreNotFound(err)
				}
				return nil, required(chartRef(name), err)
			}
			bundle, err := foreign.Bundles.In(job.Client, contract.FleetNamespace).Find(ctx, bundleName)
			if err != nil {
				return nil, err
			}
			if job.Rehearsing() || bundle != nil && strings.Contains(bundle.Status.Detail(), "another operation") {
				switch stranded, err := strandedRelease(ctx, job, chart); {
				case err != nil:
					return nil, err
				case stranded != nil && job.Rehearsing():
					return nil, *stranded
				case stranded != nil:
					return blocked(stranded.Message, stranded.Remedy), nil
				}
			}
			spec, look := chart.Spec, "see what Fleet says: kubectl -n fleet-local describe bundles.fleet.cattle.io "+bundleName
			switch {
			case version != "" && spec.Version != version:
				return blocked(fmt.Sprintf("its spec.version was changed from %s to %s", version, spec.Version), patchChart(name, fmt.Sprintf(`{"spec":{"version":%q}}`, version))), nil
			case spec.Paused:
				return blocked("it was paused again", patchChart(name, `{"spec":{"paused":false}}`)), nil
			case bundle == nil || bundle.Spec.Paused || bundle.Spec.Helm.Version != spec.Version || bundle.Spec.Helm.TimeoutSeconds != spec.TimeoutSeconds:
				defined := chart.Status.Conditions.Get("Defined")
				if defined.False() {
					// The last refresh may have reached the old server of the charts.
					err = refreshAgain(ctx, job, harvesterCharts, refreshInterval)
				}
				return blocked(withDetail("Rancher has not taken up version "+spec.Version, defined.Message),
					"if this lasts, look at Rancher's log, and at the pod of harvester-cluster-repo in cattle-system"), err
			case bundle.Status.ObservedGeneration < bundle.Generation:
				return blocked("Fleet has not taken up version "+spec.Version, look), nil
			case bundle.Status.Summary.Ready > 0 && bundle.Status.Unavailable == 0:
				return nil, nil
			case bundle.Status.Summary.Modified > 0:
				look = "if this lasts, waiting will not help: undo the change to those objects, or make the same change in the chart's values"
			}
			return blocked(withDetail("version "+spec.Version+" is not ready", bundle.Status.Detail()), look), nil
		},
	})
}

func patchChart(name, patch string) string {
	return fmt.Sprintf("kubectl -n fleet-local patch managedcharts.management.cattle.io %s --type merge -p '%s'", name, patch)
}

// strandedRelease finds an upgrade of the chart's Helm release whose process has died. Fleet never ends one.
func strandedRelease(ctx context.Context, job *step.Job, chart *foreign.ManagedChart) (*step.Finding, error) {
	namespace, name := chart.Spec.DefaultNamespace, chart.Spec.ReleaseName
	if namespace == "" || name == "" {
		return nil, nil
	}
	history, err := helmrelease.Read(ctx, job.Client, namespace, name)
	last, deployed := history.Last(), history.LastDeployed()
	if deployed == nil || !last.Pending() || time.Since(last.Began()) < strandedAfter {
		return nil, err
	}
	return &step.Finding{
		Object:  releaseRef(namespace, name),
		Message: fmt.Sprintf("revision %d of Helm release %s has been %s for over %s, and Fleet can start no other", last.Number, name, last.Status, strandedAfter),
		Remedy:  rollback(name, deployed),
	}, nil
}

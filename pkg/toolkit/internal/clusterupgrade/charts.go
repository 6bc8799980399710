package clusterupgrade

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Harvester's ManagedCharts.
const (
	harvesterChart     = "harvester"
	crdChart           = "harvester-crd"
	monitoringCRDChart = "rancher-monitoring-crd"
	loggingCRDChart    = "rancher-logging-crd"
)

var workloadUpdateMethods = []string{"kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"}

func charts(job *step.Job) kube.Resource[foreign.ManagedChart] {
	return foreign.ManagedCharts.In(job.Client, contract.FleetNamespace)
}

func chartRef(name string) v1beta1.ObjectReference {
	return foreign.ManagedCharts.Ref(contract.FleetNamespace, name)
}

func saveChartField(ctx context.Context, job *step.Job, as, chart string, path ...string) error {
	_, err := job.Records.Save(ctx, job.PlanUID, as, record.FieldOf(foreign.ManagedCharts, contract.FleetNamespace, chart, path...))
	return err
}

// pauseCharts keeps Fleet from redeploying charts while Fleet itself and the chart repository change.
func pauseCharts(names ...string) stepFunc {
	return func(ctx context.Context, job *step.Job) error {
		for _, name := range names {
			err := saveChartField(ctx, job, "chart-paused/"+name, name, "spec", "paused")
			if err == nil {
				_, err = charts(job).Edit(ctx, name, func(chart *foreign.ManagedChart) error {
					chart.Spec.Paused = true
					return nil
				})
			}
			if kube.IgnoreNotFound(err) != nil {
				return fmt.Errorf("pause ManagedChart %s: %w", name, err)
			}
		}
		return nil
	}
}

// suspendWorkloadUpdates keeps a new KubeVirt from migrating every VM at once.
func suspendWorkloadUpdates(ctx context.Context, job *step.Job) error {
	path := append([]string{"spec", "values"}, workloadUpdateMethods...)
	if err := saveChartField(ctx, job, "workload-update-methods", harvesterChart, path...); err != nil {
		return required(chartRef(harvesterChart), err)
	}
	return bump{chart: harvesterChart, onlyForValues: true, edit: func(values map[string]any) error {
		return setValue(values, []any{}, workloadUpdateMethods...)
	}}.run(ctx, job)
}

// bump is a change to a ManagedChart, and the wait until Fleet has deployed it.
type bump struct {
	chart string
	// version is empty to keep the present one.
	version string
	// edit changes the chart's values, in a way that is safe to repeat.
	edit func(values map[string]any) error
	// onlyForValues leaves the chart alone if edit changes nothing.
	onlyForValues bool
	// optional makes a missing chart a warning.
	optional bool
}

func (b bump) run(ctx context.Context, job *step.Job) error {
	// The note tells a rerun that it has a write to wait for.
	key := "chart-generation/" + b.chart + "/" + cmp.Or(b.version, "values")
	generation, err := noted(ctx, job, key)
	if err != nil {
		return err
	}
	_, err = charts(job).Edit(ctx, b.chart, func(chart *foreign.ManagedChart) error {
		valuesChanged, err := b.editValues(chart)
		if err != nil {
			return step.Finding{
				Object:  chartRef(b.chart),
				Message: "the values of ManagedChart " + b.chart + " do not have the chart's shape: " + err.Error(),
				Remedy:  "correct them: kubectl -n fleet-local edit managedcharts.management.cattle.io " + b.chart,
			}
		}
		written := generation != "" && !chart.Spec.Paused && (b.version == "" || b.version == chart.Spec.Version)
		if !valuesChanged && (written || b.onlyForValues && generation == "") {
			return nil
		}
		b.force(chart, job.PlanName)
		generation = strconv.FormatInt(chart.Generation, 10)
		return note(ctx, job, key, generation)
	})
	switch {
	case b.optional && kube.IsGone(err):
		job.Warn("ChartMissing", "ManagedChart %s/%s does not exist, so it was not upgraded", contract.FleetNamespace, b.chart)
		return nil
	case err != nil:
		return required(chartRef(b.chart), err)
	case generation == "":
		return nil
	}
	return waitForChart(ctx, job, b.chart, b.version, 0)
}

func (b bump) editValues(chart *foreign.ManagedChart) (changed bool, err error) {
	if b.edit == nil {
		return false, nil
	}
	values := map[string]any{}
	if chart.Spec.Values != nil {
		values = runtime.DeepCopyJSON(chart.Spec.Values)
	}
	if err := b.edit(values); err != nil || len(values) == 0 || reflect.DeepEqual(values, chart.Spec.Values) {
		return false, err
	}
	chart.Spec.Values = values
	return true, nil
}

// force unpauses the chart and changes its timeout, which makes Fleet deploy it even if all else is the same.
func (b bump) force(chart *foreign.ManagedChart, plan string) {
	const unsetTimeout, usualTimeout, longestTimeout = 599, 600, 800
	spec := &chart.Spec
	spec.Version, spec.Paused = cmp.Or(b.version, spec.Version), false
	spec.TimeoutSeconds = cmp.Or(spec.TimeoutSeconds, unsetTimeout) + 1
	if spec.TimeoutSeconds > longestTimeout {
		spec.TimeoutSeconds = usualTimeout
	}
	const prefix = "upgrade.harvesterhci.io/last-upgrade-"
	metav1.SetMetaDataAnnotation(&chart.ObjectMeta, prefix+"name", plan)
	metav1.SetMetaDataAnnotation(&chart.ObjectMeta, prefix+"target-version", spec.Version)
	metav1.SetMetaDataAnnotation(&chart.ObjectMeta, prefix+"time", time.Now().UTC().Format(time.RFC3339))
}

// setValue sets a chart value, also below a key that is there with no value.
func setValue(values map[string]any, value any, path ...string) error {
	for depth := 1; depth < len(path); depth++ {
		if parent, found, _ := unstructured.NestedFieldNoCopy(values, path[:depth]...); found && parent == nil {
			unstructured.RemoveNestedField(values, path[:depth]...)
		}
	}
	if err := unstructured.SetNestedField(values, value, path...); err != nil {
		return fmt.Errorf("set a chart value: %w", err)
	}
	return nil
}

// textValue returns a chart value as text, and is empty if there is none.
func textValue(values map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(values, path...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

package clusterupgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	addonDeployed = "AddonDeploySuccessful"
	addonLimit    = 5 * time.Minute
	crdChartLimit = time.Minute
)

// monitoringDefaults are values that newer monitoring charts need.
const monitoringDefaults = `rancherMonitoring:
  enabled: false
kube-state-metrics:
  metricLabelsAllowlist:
    - nodes=[*]
`

func waitForAddonCRD(ctx context.Context, job *step.Job) error {
	return awaited[metadataOnly]{
		kind: crds, name: foreign.Addons.GVR().GroupResource().String(),
		reason: "CRDMissing", remedy: "look at ManagedChart " + crdChart + ", which installs it",
	}.until(ctx, job, func(*metadataOnly) string { return "" })
}

// upgradeAddon never switches an add-on on or off.
func (u *upgrade) upgradeAddon(ctx context.Context, job *step.Job, addon profile.Addon) error {
	switch addon.Update {
	case profile.Monitoring:
		return upgradeInPlace(ctx, job, addon, u.release.MonitoringChart, func(values string) (string, error) {
			return mergeValues(values, monitoringDefaults)
		})
	case profile.Logging:
		return upgradeInPlace(ctx, job, addon, u.release.LoggingChart, func(values string) (string, error) {
			return setEventRouterImage(values, u.release.EventRouterImage)
		})
	}

	shipped, err := u.shippedAddon(ctx, addon)
	if err != nil {
		return err
	}
	version := textValue(shipped.Object, "spec", "version")
	editValues := func(values string) (string, error) {
		return mergeValues(values, textValue(shipped.Object, "spec", "valuesContent"))
	}
	if addon.Update == profile.WithCRDChart {
		editValues = func(values string) (string, error) { return values, nil }
		if err := installCRDChart(ctx, job, addon, version); err != nil {
			return err
		}
	}
	before, _, err := editAddon(ctx, job, addon, version, editValues)
	if err == nil && before == nil {
		_, err = untyped(foreign.Addons).In(job.Client, addon.Namespace).Create(ctx, (*kube.Untyped)(&shipped.Object))
	}
	return err
}

func (u *upgrade) shippedAddon(ctx context.Context, addon profile.Addon) (*unstructured.Unstructured, error) {
	file := addonManifest(addon.Name)
	objects, err := u.manifest(ctx, file)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if object.GetKind() == foreign.Addons.Kind && object.GetName() == addon.Name && textValue(object.Object, "spec", "version") != "" {
			return object, nil
		}
	}
	return nil, step.Permanentf("the release's %s has no Addon %s with a version", file, addon.Name)
}

// editAddon gives the add-on as it was and as it is, or nil if there is none.
func editAddon(ctx context.Context, job *step.Job, addon profile.Addon, version string, editValues func(string) (string, error)) (before, after *foreign.Addon, err error) {
	after, err = foreign.Addons.In(job.Client, addon.Namespace).Edit(ctx, addon.Name, func(a *foreign.Addon) error {
		seen := *a
		before, a.Spec.Version = &seen, version
		if values, err := editValues(a.Spec.ValuesContent); err == nil {
			a.Spec.ValuesContent = values
		} else {
			// The parser's message may quote a value.
			job.Warn("AddonValuesKept", "The values of Addon %s/%s were left as they are, because they or the release's are not a YAML mapping",
				addon.Namespace, addon.Name)
		}
		return nil
	})
	if err != nil {
		if kube.IgnoreNotFound(err) == nil {
			return nil, nil, nil
		}
		return nil, nil, fmt.Errorf("change Addon %s/%s: %w", addon.Namespace, addon.Name, err)
	}
	return before, after, nil
}

// upgradeInPlace changes an add-on that the cluster has, and waits for it if it was working.
func upgradeInPlace(ctx context.Context, job *step.Job, addon profile.Addon, version string, editValues func(string) (string, error)) error {
	before, after, err := editAddon(ctx, job, addon, version, editValues)
	if err != nil || before == nil || !before.Spec.Enabled {
		return err
	}
	changed := before.ResourceVersion != after.ResourceVersion
	// A rerun finds the update that an earlier run began.
	if status := before.Status.Status; status != addonDeployed && (changed || status != "AddonUpdating") {
		return nil
	}
	return awaited[foreign.Addon]{
		kind: foreign.Addons, namespace: addon.Namespace, name: addon.Name, limit: addonLimit,
		reason: "AddonNotDeployed", remedy: "look at the Job helm-install-" + addon.Name + " in " + addon.Namespace,
	}.until(ctx, job, func(a *foreign.Addon) string {
		switch {
		case changed && a.ResourceVersion == after.ResourceVersion:
			// An add-on has no observed generation. Until someone writes to it, its status is the old one.
			return "Harvester has not taken up version " + version
		case a.Spec.Enabled && a.Status.Status != addonDeployed:
			return withDetail("its status is "+a.Status.Status, a.Status.Conditions.Get("OperationFailed").Message)
		}
		return ""
	})
}

const crdChartSpec = `{
	"chart": %[1]q, "releaseName": %[1]q, "version": %[2]q, "defaultNamespace": %[3]q,
	"repoName": "harvester-charts", "timeoutSeconds": 600,
	"targets": [{"clusterName": "local", "clusterSelector": {"matchExpressions": [
		{"key": "provisioning.cattle.io/unmanaged-system-agent", "operator": "DoesNotExist"}
	]}}]
}`

// installCRDChart deploys the CRDs of an add-on that keeps them in a chart of their own.
func installCRDChart(ctx context.Context, job *step.Job, addon profile.Addon, version string) error {
	name := addon.Name + "-crd"
	spec := json.RawMessage(fmt.Sprintf(crdChartSpec, name, version, addon.Namespace))
	all := untyped(foreign.ManagedCharts).In(job.Client, contract.FleetNamespace)
	before, err := charts(job).Find(ctx, name)
	switch {
	case err != nil:
	case before == nil:
		header := foreign.ManagedCharts.TypeMeta()
		_, err = all.Create(ctx, &kube.Untyped{
			"apiVersion": header.APIVersion, "kind": header.Kind, "metadata": map[string]string{"name": name}, "spec": spec,
		})
	case before.Spec.Version != version:
		_, err = all.MergePatch(ctx, name, kube.Untyped{"spec": spec})
	}
	if err != nil {
		return fmt.Errorf("write ManagedChart %s: %w", name, err)
	}
	chart := managedChart(name)
	chart.limit = crdChartLimit
	return chart.until(ctx, job, func(c *foreign.ManagedChart) string {
		if before != nil && before.Spec.Version != version {
			return bump{version: version}.problem(c, before.Status.ObservedGeneration)
		}
		return chartProblem(c)
	})
}

package clusterupgrade

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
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
	return awaited[kube.Metadata]{
		kind: kube.CRDs, name: foreign.Addons.GVR().GroupResource().String(),
		reason: reasons.CRDMissing, remedy: "look at ManagedChart " + crdChart + ", which installs it",
	}.until(ctx, job, func(*kube.Metadata) string { return "" })
}

// upgradeAddon never switches an add-on on or off.
func (u *upgrader) upgradeAddon(ctx context.Context, job *step.Job, addon profile.Addon) error {
	switch addon.Update {
	case profile.Monitoring:
		return changeAddon(ctx, job, addon, u.release.MonitoringChart, func(values string) (string, error) {
			return mergeValues(values, monitoringDefaults)
		})
	case profile.Logging:
		return changeAddon(ctx, job, addon, u.release.LoggingChart, func(values string) (string, error) {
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
	present, err := foreign.Addons.In(job.Client, addon.Namespace).Find(ctx, addon.Name)
	if err == nil && present == nil {
		_, err = untyped(foreign.Addons).In(job.Client, addon.Namespace).Create(ctx, (*kube.Untyped)(&shipped.Object))
	}
	if err != nil {
		return err
	}
	return changeAddon(ctx, job, addon, version, editValues)
}

func (u *upgrader) shippedAddon(ctx context.Context, addon profile.Addon) (*unstructured.Unstructured, error) {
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
	return nil, badImage(u.upgradeImage(), "has no Addon %s with a version in %s", addon.Name, file)
}

// changeAddon brings an add-on that the cluster has to a version. If it is enabled, the upgrade
// waits until it is deployed, and warns if it is not: an add-on is no reason to strand the cluster.
func changeAddon(ctx context.Context, job *step.Job, addon profile.Addon, version string, editValues func(string) (string, error)) error {
	addons, ref := foreign.Addons.In(job.Client, addon.Namespace), foreign.Addons.Ref(addon.Namespace, addon.Name)
	if present, err := addons.Find(ctx, addon.Name); present == nil {
		return err
	}
	wait := awaited[foreign.Addon]{
		kind: foreign.Addons, namespace: addon.Namespace, name: addon.Name, limit: addonLimit, reason: reasons.AddonNotDeployed,
		remedy: fmt.Sprintf("see why: kubectl -n %s logs job/helm-install-%s", addon.Namespace, addon.Name),
	}
	// Harvester's webhook refuses every change while an operation is under way.
	if err := wait.until(ctx, job, addonOperation); err != nil {
		return err
	}

	// An add-on has no observed generation, so the note has the end of the last operation before ours.
	key := "addon-completed/" + addon.Name
	completed := func(a *foreign.Addon) string { return "at " + a.Status.Conditions.Get("Completed").LastUpdateTime }
	changed, err := addons.Edit(ctx, addon.Name, func(a *foreign.Addon) error {
		if addonOperation(a) != "" {
			return nil
		}
		before := a.Spec
		a.Spec.Version = version
		if values, err := editValues(a.Spec.ValuesContent); err == nil {
			a.Spec.ValuesContent = values
		} else {
			// The parser's message may quote a value.
			job.Warn("AddonValuesKept", "The values of %s were left as they are, because they or the release's are not a YAML mapping", ref)
		}
		if a.Spec == before || !a.Spec.Enabled {
			return nil
		}
		return note(ctx, job, key, completed(a))
	})
	switch {
	case err != nil:
		return fmt.Errorf("change %s: %w", ref, err)
	case changed.Spec.Version != version:
		job.Warn(wait.reason, "%s was left at version %s, because an operation on it does not end; once it has, set its spec.version to %s",
			ref, changed.Spec.Version, version)
		return nil
	}

	earlier, err := noted(ctx, job, key)
	if err != nil {
		return err
	}
	return wait.until(ctx, job, func(a *foreign.Addon) string {
		switch failure := a.Status.Conditions.Get("OperationFailed"); {
		case !a.Spec.Enabled:
		case failure.True():
			job.Warn(wait.reason, "%s has failed at version %s: %s. Remedy: %s; Harvester tries again only when you disable the add-on, "+
				"wait for AddonDisabled and enable it", ref, version, cmp.Or(failure.Message, "it gives no reason"), wait.remedy)
		case addonOperation(a) != "" || a.Status.Status != addonDeployed:
			return cmp.Or(addonOperation(a), fmt.Sprintf("its status is %q", a.Status.Status))
		case completed(a) == earlier:
			return "Harvester has not taken up version " + version
		}
		return ""
	})
}

func addonOperation(a *foreign.Addon) string {
	if !a.Status.Conditions.Get("InProgress").True() {
		return ""
	}
	return "an operation is in progress, and its status is " + a.Status.Status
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
	return waitForChart(ctx, job, name, version, crdChartLimit)
}

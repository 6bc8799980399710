package clusterupgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// applyCDI applies the CRD that the main chart needs before it is upgraded.
func (u *upgrader) applyCDI(ctx context.Context, job *step.Job) error {
	objects, err := u.manifest(ctx, cdiManifest)
	if err != nil {
		return err
	}
	for _, object := range objects {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		_, err := dynamic.New(job.Client.REST()).Resource(resource).Namespace(object.GetNamespace()).
			Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: contract.ToolkitProgram, Force: true})
		if err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// checkPinnedImages finds values that would keep Harvester at its old version without a word, or
// KubeVirt, which is awaited.
func (u *upgrader) checkPinnedImages(ctx context.Context, job *step.Job) error {
	chart, err := charts(job).Get(ctx, harvesterChart)
	if err != nil {
		return required(chartRef(harvesterChart), err)
	}
	var findings []error
	for _, pin := range []struct{ key, wanted string }{
		{"containers.apiserver.image.tag", u.release.Harvester},
		{"webhook.image.tag", u.release.Harvester},
		{"kubevirt-operator.containers.operator.image.tag", u.release.KubeVirt},
		{"kubevirt.spec.imageTag", u.release.KubeVirt},
	} {
		path := strings.Split(pin.key, ".")
		if tag := textValue(chart.Spec.Values, path...); tag != "" && tag != pin.wanted {
			// Another repository would lack the chart's tags.
			patch := fmt.Sprintf(`{%q:null}`, path[len(path)-1])
			if path[len(path)-1] == "tag" {
				patch = `{"repository":null,"tag":null}`
			}
			for _, key := range slices.Backward(append([]string{"spec", "values"}, path[:len(path)-1]...)) {
				patch = fmt.Sprintf(`{%q:%s}`, key, patch)
			}
			findings = append(findings, step.Finding{
				Object:  chartRef(harvesterChart),
				Message: fmt.Sprintf("the chart's value %s is %s, which would stay in place of the release's %s", pin.key, tag, pin.wanted),
				Remedy:  "go back to the chart's own image: " + patchChart(harvesterChart, patch),
			})
		}
	}
	return errors.Join(findings...)
}

// storageFacts decide the edits to the main chart's values.
type storageFacts struct {
	otherDefaultClass bool
	// drainPolicy and detachWhenCordoned are the values of Longhorn's settings.
	drainPolicy, detachWhenCordoned string
}

func (u *upgrader) upgradeHarvester(ctx context.Context, job *step.Job) error {
	classes, err := kube.StorageClasses.In(job.Client, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	facts := storageFacts{otherDefaultClass: slices.ContainsFunc(classes, func(class *storagev1.StorageClass) bool {
		return class.Name != "harvester-longhorn" && class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
	})}
	settings := foreign.LonghornSettings.In(job.Client, contract.LonghornNamespace)
	if facts.drainPolicy, err = settingValue(ctx, settings, foreign.DrainPolicySetting); err != nil {
		return err
	}
	if facts.detachWhenCordoned, err = settingValue(ctx, settings, "detach-manually-attached-volumes-when-cordoned"); err != nil {
		return err
	}
	return bump{chart: harvesterChart, version: u.release.HarvesterChart, edit: facts.editValues}.run(ctx, job)
}

// settingValue is empty for a setting that does not exist.
func settingValue(ctx context.Context, settings kube.Resource[foreign.Setting], name string) (string, error) {
	setting, err := settings.Find(ctx, name)
	if setting == nil {
		return "", err
	}
	return setting.Value, nil
}

func (f storageFacts) editValues(values map[string]any) error {
	var errs []error
	if f.otherDefaultClass {
		errs = append(errs, setValue(values, false, "storageClass", "defaultStorageClass"))
	}
	get := func(key string) string { return textValue(values, "longhorn", "defaultSettings", key) }
	set := func(key string, value any) {
		errs = append(errs, setValue(values, value, "longhorn", "defaultSettings", key))
	}

	// With Longhorn's own defaults for these two, a drain can wait for ever.
	const policy, detach = "nodeDrainPolicy", "detachManuallyAttachedVolumesWhenCordoned"
	if get(policy) == "" && f.drainPolicy == "block-if-contains-last-replica" {
		set(policy, replicas.LenientDrainPolicy)
	}
	if (get(detach) == "" || get(detach) == "false") && f.detachWhenCordoned == "false" {
		set(detach, true)
	}
	// Longhorn's chart takes this one only as a string.
	if limit := "concurrentAutomaticEngineUpgradePerNodeLimit"; get(limit) != "" {
		set(limit, get(limit))
	}
	return errors.Join(errs...)
}

func (u *upgrader) waitForKubeVirt(ctx context.Context, job *step.Job) error {
	return awaited[foreign.KubeVirt]{
		kind: foreign.KubeVirts, namespace: contract.HarvesterNamespace, name: foreign.KubeVirtName,
		reason: reasons.KubeVirtNotUpgraded, remedy: "look at its conditions and at the pods of virt-operator",
	}.until(ctx, job, func(kubeVirt *foreign.KubeVirt) string {
		if status := kubeVirt.Status; status.ObservedVersion != u.release.KubeVirt || status.Phase != "Deployed" {
			return fmt.Sprintf("it is %s at version %s, and must be Deployed at %s", status.Phase, status.ObservedVersion, u.release.KubeVirt)
		}
		return ""
	})
}

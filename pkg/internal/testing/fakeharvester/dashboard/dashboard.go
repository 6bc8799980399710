// Package dashboard is a STAND-IN for Harvester's dashboard, for tests: the objects that its forms
// create, and what its progress pop-up makes of them. It shares nothing with the product.
package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

const (
	namespace = "harvester-system"
	prefix    = "harvesterhci.io/"
	skipKey   = prefix + "skipSingleReplicaDetachedVol"
	pauseKey  = prefix + "node-upgrade-pause-map"
)

var harvester = schema.GroupVersion{Group: "harvesterhci.io", Version: "v1beta1"}

// Dashboard is an operator at the screen.
type Dashboard struct{ Client dynamic.Interface }

// Form is the checkboxes that both forms have.
type Form struct{ Logging, SkipDetachedVolumes bool }

// Upgrade submits the online dialog, and gives the Upgrade's name.
func (d Dashboard) Upgrade(ctx context.Context, version string, form Form) (string, error) {
	var annotations map[string]string
	if form.SkipDetachedVolumes {
		annotations = map[string]string{skipKey: "true"}
	}
	return d.create(ctx, "Upgrade", "upgrades", "hvst-upgrade-", annotations, map[string]any{"version": version, "logEnabled": form.Logging})
}

// UpgradeFromImage submits the air-gapped page with an image, given as namespace/name.
func (d Dashboard) UpgradeFromImage(ctx context.Context, image string, form Form) (string, error) {
	annotations := map[string]string{skipKey: strconv.FormatBool(form.SkipDetachedVolumes)}
	return d.create(ctx, "Upgrade", "upgrades", "hvst-upgrade-", annotations, map[string]any{"image": image, "logEnabled": form.Logging})
}

// NewImage creates the air-gapped page's image, which is an upload if it has no URL. It gives namespace/name.
func (d Dashboard) NewImage(ctx context.Context, displayName, url string) (string, error) {
	annotations, source := map[string]string{prefix + "os-upgrade-image": "True"}, "download"
	if url == "" {
		annotations[prefix+"image-name"], source = displayName, "upload"
	}
	name, err := d.create(ctx, "VirtualMachineImage", "virtualmachineimages", "image-", annotations, map[string]any{
		"backend": "cdi", "targetStorageClassName": "longhorn-static", "displayName": displayName, "checksum": "", "sourceType": source, "url": url,
	})
	return namespace + "/" + name, err
}

func (d Dashboard) objects(resource string) dynamic.ResourceInterface {
	return d.Client.Resource(harvester.WithResource(resource)).Namespace(namespace)
}

func (d Dashboard) create(ctx context.Context, kind, resource, generateName string, annotations map[string]string, spec map[string]any) (string, error) {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(harvester.WithKind(kind))
	object.SetGenerateName(generateName)
	object.SetAnnotations(annotations)
	created, err := d.objects(resource).Create(ctx, object, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return created.GetName(), nil
}

// Resume presses a node's Resume button.
func (d Dashboard) Resume(ctx context.Context, node string) error {
	return d.save(ctx, func(view View, upgrade *unstructured.Unstructured) error {
		if !view.Nodes[node].CanResume {
			return errors.New("there is no Resume button for " + node)
		}
		annotations := upgrade.GetAnnotations()
		var pauses map[string]string
		if err := json.Unmarshal([]byte(annotations[pauseKey]), &pauses); err != nil {
			return err
		}
		pauses[node] = "unpause"
		text, err := json.Marshal(pauses)
		annotations[pauseKey] = string(text)
		upgrade.SetAnnotations(annotations)
		return err
	})
}

// Dismiss presses the Dismiss button.
func (d Dashboard) Dismiss(ctx context.Context) error {
	return d.save(ctx, func(view View, upgrade *unstructured.Unstructured) error {
		if !view.CanDismiss {
			return errors.New("there is no Dismiss button")
		}
		labels := upgrade.GetLabels()
		labels[prefix+"read-message"] = "true"
		upgrade.SetLabels(labels)
		return nil
	})
}

// save puts the whole object back, status included. After a conflict the operator clicks again.
func (d Dashboard) save(ctx context.Context, change func(View, *unstructured.Unstructured) error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		view, err := d.Look(ctx)
		if err != nil {
			return err
		}
		upgrade, err := d.objects("upgrades").Get(ctx, view.Upgrade, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := change(view, upgrade); err != nil {
			return err
		}
		_, err = d.objects("upgrades").Update(ctx, upgrade, metav1.UpdateOptions{})
		return err
	})
}

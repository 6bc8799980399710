// Package installer stands in for the chart where the manager is embedded and only the CRDs are
// installed. For the length of an upgrade it provides the Jobs' ServiceAccounts and, if the upgrade
// needs one, a dedicated manager. One ClusterRole owns them all, so that whichever
// manager sees the upgrade end removes them, itself included, with one deletion.
package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
)

// deploymentName is the chart's. So an installed add-on serves as the dedicated manager.
const deploymentName = chartName + "-controller-manager"

// recheckAfter is how long objects that were provided are taken to be still there.
const recheckAfter = 10 * time.Second

// Installer creates and removes the chart's objects for an embedded manager.
type Installer struct {
	settings contract.Settings
	client   *kube.Client
	dynamic  dynamic.Interface

	// mutex keeps providing and removing apart, and guards the rest.
	mutex sync.Mutex
	// provided is when each set of templates was last put in place.
	provided map[string]time.Time
}

// New returns an Installer that acts with the given configuration, which must be a cluster-admin's.
func New(config *rest.Config, settings contract.Settings) (*Installer, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	return &Installer{settings: settings, client: client, dynamic: dynamic.New(client.REST()), provided: map[string]time.Time{}}, nil
}

// ProvideAccounts implements the controller's Installer.
func (in *Installer) ProvideAccounts(ctx context.Context, plan string) error {
	return in.provide(ctx, plan, accountsTemplate, func() ([]*unstructured.Unstructured, error) {
		return render(accountsTemplate, struct{}{}, in.lookup(ctx))
	})
}

// ProvideManager implements the controller's Installer.
func (in *Installer) ProvideManager(ctx context.Context, plan string, manager DedicatedManager) (v1beta1.ObjectReference, error) {
	return kube.Deployments.Ref(contract.HarvesterNamespace, deploymentName), in.provide(ctx, plan, allTemplates, func() ([]*unstructured.Unstructured, error) {
		return in.managerObjects(ctx, manager)
	})
}

// chartValues are the values in which a dedicated manager differs from the chart's defaults.
type chartValues struct {
	Image struct {
		Repository string `json:"repository"`
		Tag        string `json:"tag"`
	} `json:"image"`
	Replicas   int      `json:"replicas"`
	CAPIWindow string   `json:"capiWindow"`
	Patience   string   `json:"patience"`
	Healing    bool     `json:"healing"`
	ExtraArgs  []string `json:"extraArgs"`
}

func valuesFor(s contract.Settings, replicas int) chartValues {
	values := chartValues{
		Replicas: replicas, CAPIWindow: s.CAPIWindow.String(), Patience: s.Patience.String(), Healing: !s.DisableHealing, ExtraArgs: []string{"--dedicated"},
	}
	// The chart joins the two with a colon, so a digest may be cut like a tag.
	repository, version := imageref.Split(s.ToolkitImage)
	beforeColon, tag, _ := strings.Cut(cmp.Or(version, ":latest"), ":")
	values.Image.Repository, values.Image.Tag = repository+beforeColon, tag
	return values
}

// managerObjects has the Deployment last, so that a manager which runs has all that it needs.
func (in *Installer) managerObjects(ctx context.Context, manager DedicatedManager) ([]*unstructured.Unstructured, error) {
	objects, err := render(allTemplates, valuesFor(in.settings, manager.Replicas), in.lookup(ctx))
	if err != nil {
		return nil, err
	}
	binding, err := toUnstructured(ownerBinding())
	if err != nil {
		return nil, err
	}
	var first, last []*unstructured.Unstructured
	for _, object := range append(objects, binding) {
		switch object.GetKind() {
		case kube.Deployments.Kind:
			// The plan's choice of image is for this manager, and no default for later plans.
			err = edit(object, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = manager.Image })
			last = append(last, object)
		case kube.ValidatingWebhooks.Kind:
			err = edit(object, failOpen)
			fallthrough
		default:
			first = append(first, object)
		}
		if err != nil {
			return nil, fmt.Errorf("adapt the chart's %s: %w", object.GetKind(), err)
		}
	}
	return slices.Concat(first, last), nil
}

// failOpen keeps a webhook that no chart will remove from locking anyone out. A plan that slips by
// is checked again as it initializes, and deleting one undoes nothing that would do harm.
func failOpen(configuration *admissionregistrationv1.ValidatingWebhookConfiguration) {
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].FailurePolicy = ptr.To(admissionregistrationv1.Ignore)
	}
}

func edit[T any](object *unstructured.Unstructured, change func(*T)) (err error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return err
	}
	change(typed)
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return err
}

func toUnstructured(typed any) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &unstructured.Unstructured{Object: content}, err
}

// DedicatedManager describes a manager that the upgrade does not replace.
type DedicatedManager struct {
	Image    string
	Replicas int
}

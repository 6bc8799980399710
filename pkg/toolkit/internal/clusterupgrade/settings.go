package clusterupgrade

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// editOrCreate changes an object, or creates it from blank with the change made.
func editOrCreate[T any](ctx context.Context, objects kube.Resource[T], name string, blank *T, change func(*T)) error {
	_, err := objects.Edit(ctx, name, func(object *T) error {
		change(object)
		return nil
	})
	if kube.IsGone(err) {
		change(blank)
		_, err = objects.Create(ctx, blank)
	}
	return err
}

func chartConfig(name string) *foreign.HelmChartConfig {
	return &foreign.HelmChartConfig{TypeMeta: foreign.HelmChartConfigs.TypeMeta(), ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// protectMultus keeps RKE2 from reinstalling Multus after a failure, which would drop the
// NetworkAttachmentDefinition CRD and with it every VM network.
func protectMultus(ctx context.Context, job *step.Job) error {
	const name = "rke2-multus"
	return editOrCreate(ctx, foreign.HelmChartConfigs.In(job.Client, metav1.NamespaceSystem), name, chartConfig(name),
		func(config *foreign.HelmChartConfig) { config.Spec.FailurePolicy = "abort" })
}

// traefikValues allow for uploads of large images.
const traefikValues = `logs:
  access:
    enabled: "true"
service:
  spec:
    type: LoadBalancer
additionalArguments:
  - --entryPoints.websecure.transport.respondingTimeouts.readTimeout=30m
  - --entryPoints.websecure.transport.respondingTimeouts.writeTimeout=30m
`

func configureTraefik(ctx context.Context, job *step.Job) error {
	config := chartConfig("rke2-traefik")
	config.Spec.ValuesContent = traefikValues
	_, err := foreign.HelmChartConfigs.In(job.Client, metav1.NamespaceSystem).Create(ctx, config)
	return kube.IgnoreAlreadyExists(err)
}

func keepOvercommit(ctx context.Context, job *step.Job) error {
	_, err := foreign.Settings.In(job.Client, "").Edit(ctx, "overcommit-config", func(setting *foreign.Setting) error {
		setting.Value = cmp.Or(setting.Value, setting.Default)
		return nil
	})
	return kube.IgnoreNotFound(err)
}

func allowInternalTLSServices(ctx context.Context, job *step.Job) error {
	const name = "tls-internal-cn-allowed-services"
	blank := &foreign.Setting{TypeMeta: foreign.RancherSettings.TypeMeta(), ObjectMeta: metav1.ObjectMeta{Name: name}}
	return editOrCreate(ctx, foreign.RancherSettings.In(job.Client, ""), name, blank, func(setting *foreign.Setting) {
		services := textutil.Words(setting.Value)
		for _, service := range []string{"kube-system/ingress-expose", "kube-system/rke2-traefik"} {
			if !slices.Contains(services, service) {
				services = append(services, service)
			}
		}
		setting.Value = strings.Join(services, ",")
	})
}

func annotation(key, value string) kube.Metadata {
	return kube.Metadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}}
}

func markAdministrated(ctx context.Context, job *step.Job) error {
	_, err := foreign.ManagementClusters.In(job.Client, "").MergePatch(ctx, foreign.LocalCluster, annotation("provisioning.cattle.io/administrated", "true"))
	return required(localManagementCluster, err)
}

func removeCAPIWebhooks(ctx context.Context, job *step.Job) error {
	return errors.Join(
		kube.MutatingWebhooks.In(job.Client, "").Delete(ctx, "mutating-webhook-configuration", ""),
		kube.ValidatingWebhooks.In(job.Client, "").Delete(ctx, "validating-webhook-configuration", ""))
}

// markLocalCluster sets two fields that Rancher otherwise sets only when it is installed.
func markLocalCluster(ctx context.Context, job *step.Job) error {
	clusters := foreign.ProvisioningClusters.In(job.Client, contract.FleetNamespace)
	label := kube.Metadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{
		"provisioning.cattle.io/management-cluster-name": foreign.LocalCluster,
	}}}
	if _, err := clusters.MergePatch(ctx, foreign.LocalCluster, label); err != nil {
		return required(localProvisioningCluster, err)
	}
	workspace := map[string]map[string]string{"status": {"fleetWorkspaceName": contract.FleetNamespace}}
	_, err := clusters.MergePatch(ctx, foreign.LocalCluster, workspace, "status")
	return err
}

// syncRegistries prompts Harvester to copy its registry settings to Rancher, if Rancher has none.
func (u *upgrader) syncRegistries(ctx context.Context, job *step.Job) error {
	cluster, err := foreign.ProvisioningClusters.In(job.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return required(localProvisioningCluster, err)
	}
	if config := cluster.Spec.RKEConfig; config != nil && !slices.Contains([]string{"", "null", "{}"}, string(config.Registries)) {
		return nil
	}
	_, err = foreign.Settings.In(job.Client, "").MergePatch(ctx, "containerd-registry", annotation("harvesterhci.io/upgrade-patched", u.release.Harvester))
	return kube.IgnoreNotFound(err)
}

// setIngressClass gives Rancher's Ingress the class that old installations left out.
func setIngressClass(ctx context.Context, job *step.Job) error {
	classes, err := kube.IngressClasses.In(job.Client, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	classes = slices.DeleteFunc(classes, func(class *networkingv1.IngressClass) bool {
		return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] != "true"
	})
	class := "nginx"
	if len(classes) > 0 {
		class = slices.MinFunc(classes, func(a, b *networkingv1.IngressClass) int {
			return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		}).Name
	}
	_, err = kube.Ingresses.In(job.Client, contract.RancherNamespace).Edit(ctx, "rancher-expose", func(ingress *networkingv1.Ingress) error {
		ingress.Spec.IngressClassName = ptr.To(cmp.Or(ptr.Deref(ingress.Spec.IngressClassName, ""), class))
		return nil
	})
	return kube.IgnoreNotFound(err)
}

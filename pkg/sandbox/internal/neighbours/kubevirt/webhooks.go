package kubevirt

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const webhookConfiguration = "virt-api-validator"

var webhookKind = standin.Kind{APIVersion: "admissionregistration.k8s.io/v1", Name: "ValidatingWebhookConfiguration"}

// ServeWebhooks serves the admission webhooks by which KubeVirt, which makes no disruption budgets
// any more, refuses to have a VM's pod evicted, and refuses migrations, and Harvester's mutator of
// VMs. The caller closes the server.
func ServeWebhooks(cluster *standin.Cluster) (*http.Server, error) {
	const loopback = "127.0.0.1"
	chain, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(loopback, "0"), &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12})
	if err != nil {
		return nil, err
	}
	address := registrationv1.WebhookClientConfig{URL: ptr.To("https://" + listener.Addr().String()), CABundle: chain}
	loop := registerWebhook(cluster, address)
	migrations := standin.WatchSome(loop, migrationKind, func(*migration) bool { return false })
	registerMutator(cluster, address)
	routes := http.NewServeMux()
	routes.Handle("/", guard{cluster, migrations})
	routes.HandleFunc(mutatorPath, restoreStrategy)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	return server, nil
}

func registerWebhook(cluster *standin.Cluster, address registrationv1.WebhookClientConfig) *standin.Loop {
	type configuration = registrationv1.ValidatingWebhookConfiguration
	var store *standin.Store[configuration]
	loop := cluster.NewLoop("KubeVirt's webhook", func(ctx context.Context) error {
		existing, err := store.Ensure(ctx, &configuration{
			ObjectMeta: standin.Named("", webhookConfiguration),
			Webhooks: []registrationv1.ValidatingWebhook{{
				Name:         "virt-launcher-eviction-interceptor.kubevirt.io",
				ClientConfig: address,
				Rules: []registrationv1.RuleWithOperations{{
					Operations: []registrationv1.OperationType{registrationv1.Create},
					Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
				}},
				SideEffects:             ptr.To(registrationv1.SideEffectClassNoneOnDryRun),
				AdmissionReviewVersions: []string{"v1"},
			}, {
				Name:         "migration-create-validator.kubevirt.io",
				ClientConfig: address,
				Rules: []registrationv1.RuleWithOperations{{
					Operations: []registrationv1.OperationType{registrationv1.Create},
					Rule:       registrationv1.Rule{APIGroups: []string{"kubevirt.io"}, APIVersions: []string{"v1"}, Resources: []string{"virtualmachineinstancemigrations"}},
				}},
				// The stand-in also makes migrations while it serves no webhook.
				ObjectSelector:          &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: createdByLabel, Operator: metav1.LabelSelectorOpDoesNotExist}}},
				SideEffects:             ptr.To(registrationv1.SideEffectClassNone),
				AdmissionReviewVersions: []string{"v1"},
			}},
		})
		if err == nil && ptr.Deref(existing.Webhooks[0].ClientConfig.URL, "") != *address.URL {
			return store.Delete(ctx, existing) // left by an earlier run
		}
		return err
	})
	store = standin.Watch[configuration](loop, webhookKind)
	return loop
}

type guard struct {
	cluster    *standin.Cluster
	migrations *standin.Store[migration]
}

func (g guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	admit, code := g.admitEviction, int32(http.StatusTooManyRequests)
	if review.Request.Kind.Kind == migrationKind.Name {
		admit, code = g.admitMigration, http.StatusBadRequest
	}
	if err := admit(r.Context(), review.Request); err != nil && !apierrors.IsNotFound(err) {
		review.Response.Allowed = false
		review.Response.Result = &metav1.Status{Code: code, Message: err.Error()}
	}
	review.Request = nil
	writeJSON(w, http.StatusOK, review)
}

// admitMigration returns why the instance cannot have the migration.
func (g guard) admitMigration(ctx context.Context, request *admissionv1.AdmissionRequest) error {
	var m migration
	if err := json.Unmarshal(request.Object.Raw, &m); err != nil {
		return err
	}
	i, err := standin.Client[instance](g.cluster, instanceKind).Fetch(ctx, request.Namespace, m.Spec.VMIName)
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the VMI \"%s/%s\" does not exist", request.Namespace, m.Spec.VMIName)
	case err != nil:
		return err
	case i.ended():
		return errors.New("cannot migrate VMI in finalized state")
	}
	if condition := i.Status.Conditions.Get("LiveMigratable"); condition.Status == "False" {
		return fmt.Errorf("cannot migrate VMI, Reason: %s, Message: %s", condition.Reason, condition.Message)
	}
	for _, other := range g.migrations.Select(func(other *migration) bool { return other.of(i) && !other.ended() }) {
		// The cache may not show yet that it has ended.
		if live, err := g.migrations.Fetch(ctx, other.Namespace, other.Name); err == nil && !live.ended() {
			return fmt.Errorf("in-flight migration detected. Active migration job (%s) is currently already in progress for VMI %s", live.UID, i.Name)
		}
	}
	return nil
}

// admitEviction returns why the pod must stay. Evicting it kills the VM.
func (g guard) admitEviction(ctx context.Context, eviction *admissionv1.AdmissionRequest) error {
	pod, err := standin.Client[corev1.Pod](g.cluster, standin.Pods).Fetch(ctx, eviction.Namespace, eviction.Name)
	if err != nil {
		return err
	}
	owner := metav1.GetControllerOf(pod)
	if !isLauncher(pod) || owner == nil {
		return nil
	}
	instances := standin.Client[instance](g.cluster, instanceKind)
	i, err := instances.Fetch(ctx, pod.Namespace, owner.Name)
	switch {
	case err != nil:
		return err
	case i.Status.Phase != running || i.Status.NodeName != pod.Spec.NodeName:
		return nil
	case i.Spec.EvictionStrategy == liveMigrate && !i.migratable():
		return fmt.Errorf("VMI %s is configured with an eviction strategy but is not live-migratable", i.Name)
	case !i.migratesOnEviction() && i.Spec.EvictionStrategy != external:
		return nil
	}
	if !ptr.Deref(eviction.DryRun, false) {
		if _, err := instances.Update(ctx, i, func(i *instance) { i.Status.EvacuationNodeName = i.Status.NodeName }); err != nil {
			return err
		}
	}
	return fmt.Errorf("eviction triggered evacuation of VMI %s/%s", i.Namespace, i.Name)
}

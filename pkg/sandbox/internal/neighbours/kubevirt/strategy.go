package kubevirt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// Harvester remembers a VM's run strategy, and puts it in the place of any other with which the VM leaves Halted.

const (
	strategyAnnotation = "harvesterhci.io/vmRunStrategy"
	mutatorPath        = "/mutate"
)

func storeStrategy(vm *virtualMachine) {
	if strategy := vm.Spec.RunStrategy; strategy != halted && strategy != "" {
		metav1.SetMetaDataAnnotation(&vm.ObjectMeta, strategyAnnotation, strategy)
	}
}

func registerMutator(cluster *standin.Cluster, address registrationv1.WebhookClientConfig) {
	type configuration = registrationv1.MutatingWebhookConfiguration
	address.URL = ptr.To(*address.URL + mutatorPath)
	webhooks := []registrationv1.MutatingWebhook{{
		Name:         "virtualmachines.mutator.harvesterhci.io",
		ClientConfig: address,
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Update},
			Rule:       registrationv1.Rule{APIGroups: []string{"kubevirt.io"}, APIVersions: []string{"v1"}, Resources: []string{"virtualmachines"}},
		}},
		MatchConditions: []registrationv1.MatchCondition{{
			Name:       "leaves-halted",
			Expression: "oldObject.spec.?runStrategy.orValue('') == 'Halted' && object.spec.?runStrategy.orValue('Halted') != 'Halted'",
		}},
		// VMs are also started while the stand-in serves no webhook.
		FailurePolicy:           ptr.To(registrationv1.Ignore),
		SideEffects:             ptr.To(registrationv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
	}}
	var store *standin.Store[configuration]
	store = standin.Watch[configuration](cluster.NewLoop("Harvester's mutator of VMs", func(ctx context.Context) error {
		existing, err := store.Ensure(ctx, &configuration{ObjectMeta: standin.Named("", "harvester-vm-mutator"), Webhooks: webhooks})
		if err == nil && ptr.Deref(existing.Webhooks[0].ClientConfig.URL, "") != *address.URL {
			return store.Delete(ctx, existing) // left by an earlier run
		}
		return err
	}), standin.Kind{APIVersion: webhookKind.APIVersion, Name: "MutatingWebhookConfiguration"})
}

func restoreStrategy(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var vm metav1.PartialObjectMetadata
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &vm) != nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
		Patch: fmt.Appendf(nil, `[{"op":"replace","path":"/spec/runStrategy","value":%q}]`, cmp.Or(vm.Annotations[strategyAnnotation], rerunOnFailure)),
	}
	writeJSON(w, http.StatusOK, review)
}

package kubevirt

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const subresourceVersion = "subresources.kubevirt.io/v1"

// errWrongState becomes a 409 too, but only a lost race is worth another try.
type errWrongState string

func (e errWrongState) Error() string { return string(e) }

// API serves the start and stop subresources, which answer before the work is done. It checks no permission.
func API(cluster *standin.Cluster) http.Handler {
	const root = "/apis/" + subresourceVersion
	mux := http.NewServeMux()
	discovery := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: subresourceVersion}
	for name, action := range map[string]string{"start": start, "stop": stop} {
		discovery.APIResources = append(discovery.APIResources, metav1.APIResource{Name: "virtualmachines/" + name, Namespaced: true, Verbs: []string{"update"}})
		mux.HandleFunc("PUT "+root+"/namespaces/{namespace}/virtualmachines/{name}/"+name, func(w http.ResponseWriter, r *http.Request) {
			err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
				return changeState(r.Context(), cluster, r.PathValue("namespace"), r.PathValue("name"), action)
			})
			if err != nil {
				writeError(w, r.PathValue("name"), err)
				return
			}
			w.WriteHeader(http.StatusAccepted)
		})
	}
	mux.HandleFunc("GET "+root, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, discovery) })
	mux.HandleFunc("GET "+root+"/healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, json.RawMessage(`{"apiserver":{"connectivity":"ok"}}`))
	})
	return mux
}

func changeState(ctx context.Context, cluster *standin.Cluster, namespace, name, action string) error {
	vms := standin.Client[virtualMachine](cluster, vmKind)
	vm, err := vms.Fetch(ctx, namespace, name)
	if err != nil {
		return err
	}
	i, err := standin.Client[instance](cluster, instanceKind).Fetch(ctx, namespace, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	setStrategy := func(strategy string) error {
		_, err := vms.Update(ctx, vm, func(vm *virtualMachine) { vm.Spec.RunStrategy = strategy })
		return err
	}
	switch up, strategy := i != nil && !i.ended(), vm.Spec.RunStrategy; {
	case action == start && (up || strategy == always):
		return errWrongState("VM is already running")
	case action == start && strategy == halted:
		return setStrategy(always)
	case action == stop && strategy == always:
		return setStrategy(halted)
	case action == stop && !up:
		return errWrongState("VM is not running")
	case action == start && len(vm.Status.StateChangeRequests) > 0:
		return errWrongState("unable to complete request: stop/start already underway")
	}
	return request(ctx, vms, vm, action)
}

func request(ctx context.Context, vms *standin.Store[virtualMachine], vm *virtualMachine, action string) error {
	_, err := vms.UpdateStatus(ctx, vm, func(vm *virtualMachine) { vm.Status.StateChangeRequests = []stateChange{{action}} })
	return err
}

func writeError(w http.ResponseWriter, vm string, err error) {
	var wrongState errWrongState
	var failure *apierrors.StatusError
	switch {
	case errors.As(err, &wrongState):
		failure = apierrors.NewConflict(schema.GroupResource{Group: "kubevirt.io", Resource: "virtualmachine"}, vm, err)
	case !errors.As(err, &failure) || apierrors.IsConflict(err):
		// A 409 would tell the caller that the VM is in the state it wants.
		failure = apierrors.NewInternalError(err)
	}
	status := failure.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	writeJSON(w, int(status.Code), status)
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

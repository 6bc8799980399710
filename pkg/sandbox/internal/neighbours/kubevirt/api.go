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

// API serves the subresources that start, stop, pause and unpause a VM. The first two answer before
// the work is done. It checks no permission.
func API(cluster *standin.Cluster) http.Handler {
	const root = "/apis/" + subresourceVersion
	mux := http.NewServeMux()
	discovery := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: subresourceVersion}
	for _, route := range []struct {
		resource, action string
		code             int
		do               func(subject, context.Context) error
	}{
		{"virtualmachines", "start", http.StatusAccepted, subject.start},
		{"virtualmachines", "stop", http.StatusAccepted, subject.stop},
		{"virtualmachineinstances", "pause", http.StatusOK, subject.pause},
		{"virtualmachineinstances", "unpause", http.StatusOK, subject.unpause},
	} {
		discovery.APIResources = append(discovery.APIResources, metav1.APIResource{Name: route.resource + "/" + route.action, Namespaced: true, Verbs: []string{"update"}})
		mux.HandleFunc("PUT "+root+"/namespaces/{namespace}/"+route.resource+"/{name}/"+route.action, func(w http.ResponseWriter, r *http.Request) {
			err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
				s, err := fetchSubject(r.Context(), cluster, r.PathValue("namespace"), r.PathValue("name"))
				if err != nil {
					return err
				}
				return route.do(s, r.Context())
			})
			if err != nil {
				writeError(w, r.PathValue("name"), err)
				return
			}
			w.WriteHeader(route.code)
		})
	}
	mux.HandleFunc("GET "+root, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, discovery) })
	mux.HandleFunc("GET "+root+"/healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, json.RawMessage(`{"apiserver":{"connectivity":"ok"}}`))
	})
	return mux
}

// subject is the VM of a request, with its instance if it has one.
type subject struct {
	vms       *standin.Store[virtualMachine]
	instances *standin.Store[instance]
	vm        *virtualMachine
	i         *instance
}

func fetchSubject(ctx context.Context, cluster *standin.Cluster, namespace, name string) (s subject, err error) {
	s.vms, s.instances = standin.Client[virtualMachine](cluster, vmKind), standin.Client[instance](cluster, instanceKind)
	if s.vm, err = s.vms.Fetch(ctx, namespace, name); err != nil {
		return s, err
	}
	if s.i, err = s.instances.Fetch(ctx, namespace, name); apierrors.IsNotFound(err) {
		return s, nil
	}
	return s, err
}

func (s subject) start(ctx context.Context) error {
	switch strategy := s.vm.Spec.RunStrategy; {
	case s.i != nil && !s.i.ended() && s.i.Status.Phase != "":
		return errWrongState("VM is already running")
	case strategy == always:
		return errWrongState("Always does not support manual start requests")
	case strategy == halted:
		return s.setStrategy(ctx, always)
	case strategy == rerunOnFailure && s.i != nil && s.i.Status.Phase == failed:
		return errWrongState("RerunOnFailure does not support starting VM from failed state")
	case len(s.vm.Status.StateChangeRequests) > 0:
		// Not a 409.
		return errors.New("unable to complete request: stop/start already underway")
	case s.i != nil && s.i.ended():
		return request(ctx, s.vms, s.vm, stateChange{stop, s.i.UID}, stateChange{Action: start})
	}
	return request(ctx, s.vms, s.vm, stateChange{Action: start})
}

func (s subject) stop(ctx context.Context) error {
	switch strategy := s.vm.Spec.RunStrategy; {
	case strategy == always:
		return s.setStrategy(ctx, halted)
	case s.i == nil || s.i.ended():
		return errWrongState("VM is not running")
	case strategy == halted:
		return errWrongState("Halted only supports manual stop requests with a shorter graceperiod")
	}
	return request(ctx, s.vms, s.vm, stateChange{stop, s.i.UID})
}

func (s subject) pause(ctx context.Context) error {
	switch {
	case s.i == nil || s.i.Status.Phase != running:
		return errWrongState("VM is not running")
	case s.i.Status.Conditions.IsTrue(paused):
		return errWrongState("VMI is already paused")
	}
	_, err := s.instances.Update(ctx, s.i, (*instance).pause)
	return err
}

func (s subject) unpause(ctx context.Context) error {
	if s.i == nil || !s.i.Status.Conditions.IsTrue(paused) {
		return errWrongState("VMI is not paused")
	}
	_, err := s.instances.Update(ctx, s.i, (*instance).unpause)
	return err
}

func (s subject) setStrategy(ctx context.Context, strategy string) error {
	_, err := s.vms.Update(ctx, s.vm, func(vm *virtualMachine) { vm.Spec.RunStrategy = strategy })
	return err
}

// request replaces the VM's requests.
func request(ctx context.Context, vms *standin.Store[virtualMachine], vm *virtualMachine, changes ...stateChange) error {
	_, err := vms.UpdateStatus(ctx, vm, func(vm *virtualMachine) { vm.Status.StateChangeRequests = changes })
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

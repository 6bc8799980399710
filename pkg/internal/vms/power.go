package vms

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const subresourceAPI = "/apis/subresources.kubevirt.io/v1"

// Healthy checks that KubeVirt takes requests to start and stop VMs.
func Healthy(ctx context.Context, client *kube.Client) error {
	return client.REST().Get().AbsPath(subresourceAPI, "healthz").SetHeader("Accept", "*/*").Do(ctx).Error()
}

// Start asks KubeVirt to start a VM. One that runs or is starting counts as started.
func Start(ctx context.Context, client *kube.Client, namespace, name string) error {
	err := request(ctx, client, namespace, name, "start")
	if !apierrors.IsConflict(err) {
		return err
	}
	vm, readErr := foreign.VMs.In(client, namespace).Get(ctx, name)
	switch {
	case readErr != nil:
		return readErr
	case vm.Halted():
		return err
	case len(vm.Status.Requests) > 0 || vm.Spec.RunStrategy == "Always" || ptr.Deref(vm.Spec.Running, false):
		return nil
	}
	// Under the other strategies a VM that was stopped differs from one that runs only by its instance.
	up, readErr := isUp(ctx, client, namespace, name)
	if readErr == nil && !up {
		return err
	}
	return readErr
}

// Stop asks KubeVirt to stop a VM. One that has stopped or is stopping counts as stopped.
func Stop(ctx context.Context, client *kube.Client, namespace, name string) error {
	err := request(ctx, client, namespace, name, "stop")
	if !apierrors.IsConflict(err) {
		return err
	}
	up, readErr := isUp(ctx, client, namespace, name)
	if up {
		return err
	}
	return readErr
}

func isUp(ctx context.Context, client *kube.Client, namespace, name string) (bool, error) {
	vmi, err := foreign.VMIs.In(client, namespace).Find(ctx, name)
	return vmi != nil && !vmi.Finished() && vmi.DeletionTimestamp == nil, err
}

func request(ctx context.Context, client *kube.Client, namespace, name, action string) error {
	err := client.REST().Put().AbsPath(subresourceAPI).Namespace(namespace).Resource("virtualmachines").Name(name).SubResource(action).
		SetHeader("Accept", "*/*").SetHeader("Content-Type", "application/json").Body([]byte("{}")).Do(ctx).Error()
	if !apierrors.IsNotFound(err) {
		return err
	}
	// KubeVirt words any 404 that it gets as a missing VM, also that of an API server that is starting.
	if _, readErr := foreign.VMs.In(client, namespace).Get(ctx, name); kube.IsGone(readErr) {
		return readErr
	}
	return apierrors.NewServiceUnavailable("KubeVirt's API is not ready: " + err.Error())
}

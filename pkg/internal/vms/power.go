package vms

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	if readErr == nil && vm.Halted() {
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
	vmi, readErr := foreign.VMIs.In(client, namespace).Find(ctx, name)
	if vmi != nil && !vmi.Finished() && vmi.DeletionTimestamp == nil {
		return err
	}
	return readErr
}

func request(ctx context.Context, client *kube.Client, namespace, name, action string) error {
	return client.REST().Put().AbsPath(subresourceAPI).Namespace(namespace).Resource("virtualmachines").Name(name).SubResource(action).
		SetHeader("Accept", "*/*").SetHeader("Content-Type", "application/json").Body([]byte("{}")).Do(ctx).Error()
}

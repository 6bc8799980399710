package vms

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const subresourceAPI = "/apis/subresources.kubevirt.io/v1"

// Healthy checks that KubeVirt takes requests to start and stop VMs.
func Healthy(ctx context.Context, client *kube.Client) error {
	return client.REST().Get().AbsPath(subresourceAPI, "healthz").SetHeader("Accept", "*/*").Do(ctx).Error()
}

// Start asks KubeVirt to start a VM.
func Start(ctx context.Context, client *kube.Client, namespace, name string) error {
	return request(ctx, client, namespace, name, "start")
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

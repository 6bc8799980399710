package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// publishAuthority does the job of the controller that gives every pod the API server's certificate.
func (m *Machine) publishAuthority(ctx context.Context) error {
	namespaces, err := m.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, namespace := range namespaces.Items {
		if _, err := m.client.CoreV1().ConfigMaps(namespace.Name).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"}, Data: map[string]string{"ca.crt": string(m.gateway.certificate)},
		}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// adoptNode gives the seeded Node and its pods the first boot's ID, or the neighbours would take that for a reboot.
func (m *Machine) adoptNode(ctx context.Context) error {
	id := m.current().id
	return errors.Join(
		m.patchNodeStatus(ctx, fmt.Sprintf(`{"status":{"nodeInfo":{"bootID":%q}}}`, id)),
		m.patchPods(ctx, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, standin.BootIDAnnotation, id)),
	)
}

// reportDown does at once what the node lifecycle controller does when a kubelet has been silent for a while.
func (m *Machine) reportDown(ctx context.Context) error {
	const patch = `{"status":{"conditions":[{"type":"Ready","status":%q,"reason":"NodeStatusUnknown","lastTransitionTime":%q}]}}`
	now := time.Now().UTC().Format(time.RFC3339)
	return errors.Join(
		m.patchNodeStatus(ctx, fmt.Sprintf(patch, corev1.ConditionUnknown, now)),
		m.patchPods(ctx, fmt.Sprintf(patch, corev1.ConditionFalse, now), "status"),
	)
}

func (m *Machine) patchNodeStatus(ctx context.Context, patch string) error {
	_, err := m.client.CoreV1().Nodes().PatchStatus(ctx, m.opts.Node, []byte(patch))
	return err
}

func (m *Machine) patchPods(ctx context.Context, patch string, subresource ...string) error {
	pods, err := m.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.opts.Node})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		_, err := m.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

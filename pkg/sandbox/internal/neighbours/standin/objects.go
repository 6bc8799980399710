package standin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
)

// BootIDAnnotation says in which boot of its node a pod came to it. A reboot can be
// over before a loop looks, and this is how the loop still learns of it.
const BootIDAnnotation = "sandbox.harvesterhci.io/boot-id"

// Named returns the metadata of a new object.
func Named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// RandomName appends a suffix, as generateName would.
func RandomName(prefix string) string {
	return prefix + rand.String(5)
}

// Digest returns 64 hex digits that depend on the JSON of the values.
func Digest(values ...any) string {
	content, err := json.Marshal(values)
	if err != nil {
		panic(fmt.Sprintf("digest of a type that is not JSON: %v", err))
	}
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// NodeReady reports whether the node exists and is Ready.
func NodeReady(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

// PodAlive reports whether the pod exists and has neither ended nor been told to.
func PodAlive(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
}

// PodSurvives reports whether a pod with BootIDAnnotation is alive and its node has not rebooted since.
func PodSurvives(pod *corev1.Pod, node *corev1.Node) bool {
	return PodAlive(pod) && node != nil && pod.Annotations[BootIDAnnotation] == node.Status.NodeInfo.BootID
}

// Pod returns a pod with one container that is never restarted.
func Pod(meta metav1.ObjectMeta, container, image string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta, Spec: podSpec(container, image)}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return pod
}

// Bind puts a new pod on a node without asking the scheduler.
func Bind(pod *corev1.Pod, node *corev1.Node) {
	pod.Spec.NodeName = node.Name
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, BootIDAnnotation, node.Status.NodeInfo.BootID)
}

// PodTemplate returns the template of a workload, with the label app=<name>, and its selector.
func PodTemplate(name, image string) (corev1.PodTemplateSpec, *metav1.LabelSelector) {
	labels := map[string]string{"app": name}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec(name, image)}, &metav1.LabelSelector{MatchLabels: labels}
}

// Deployment returns a Deployment of one replica.
func Deployment(namespace, name, image string) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: Named(namespace, name)}
	deployment.Spec.Template, deployment.Spec.Selector = PodTemplate(name, image)
	return deployment
}

func podSpec(container, image string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: container, Image: image}}, AutomountServiceAccountToken: ptr.To(false)}
}

// RolledOut reports whether all pods of the Deployment are of its current template and available.
func RolledOut(deployment *appsv1.Deployment) bool {
	status, wanted := deployment.Status, ptr.Deref(deployment.Spec.Replicas, 1)
	return status.ObservedGeneration >= deployment.Generation &&
		status.Replicas == wanted && status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted
}

// ImageTag returns the tag of the Deployment's first container.
func ImageTag(deployment *appsv1.Deployment) string {
	image := deployment.Spec.Template.Spec.Containers[0].Image
	return image[strings.LastIndex(image, ":")+1:]
}

// SetSetting gives a setting a value, and creates it if need be.
func SetSetting(ctx context.Context, settings *Store[Setting], namespace, name, value string) error {
	setting, err := settings.Ensure(ctx, &Setting{ObjectMeta: Named(namespace, name), Value: value})
	if err != nil {
		return err
	}
	_, err = settings.Update(ctx, setting, func(setting *Setting) { setting.Value = value })
	return err
}

// Warn records a Warning event about an object.
func (c *Cluster) Warn(ctx context.Context, source string, kind Kind, object metav1.Object, reason, message string) error {
	_, err := Client[corev1.Event](c, Kind{"v1", "Event"}).Create(ctx, &corev1.Event{
		ObjectMeta: Named(object.GetNamespace(), RandomName(object.GetName()+".")),
		InvolvedObject: corev1.ObjectReference{
			APIVersion: kind.APIVersion, Kind: kind.Name,
			Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: source},
		Count:          1,
		FirstTimestamp: metav1.Now(),
		LastTimestamp:  metav1.Now(),
	})
	return err
}

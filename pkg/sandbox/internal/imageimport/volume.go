package imageimport

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

var dataVolumes = schema.GroupVersionResource{Group: "cdi.kubevirt.io", Version: "v1beta1", Resource: "datavolumes"}

// Image is the importer's, which Harvester installs on every host. If the kubelet pulled it, a host
// would have it only when the pod had started before the download ended.
const Image = "kubevirt/cdi-importer:v1"

var errLeftOver = errors.New("the volume of an earlier image has not gone yet")

// startImporter makes CDI's objects: the image owns a DataVolume, and that the claim, which stays
// Pending while a pod that is named after its UID fills it. The claim between those two is left out.
func (j *importJob) startImporter(ctx context.Context, size int64) (*corev1.PersistentVolumeClaim, error) {
	volume, err := j.ensureDataVolume(ctx)
	if err != nil {
		return nil, err
	}
	mode := corev1.PersistentVolumeBlock
	if j.isForUpgrade() {
		mode = corev1.PersistentVolumeFilesystem
	}
	claims := j.client.CoreV1().PersistentVolumeClaims(j.image.Namespace)
	claim, err := claims.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: ownedBy(volume, volume.GroupVersionKind(), j.image.Name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			VolumeMode:       &mode,
			StorageClassName: &j.image.Spec.TargetStorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		claim, err = claims.Get(ctx, j.image.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	if !metav1.IsControlledBy(claim, volume) {
		return nil, errLeftOver
	}
	pod := &corev1.Pod{
		ObjectMeta: ownedBy(claim, corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), importerName(claim)),
		Spec: corev1.PodSpec{AutomountServiceAccountToken: ptr.To(false), Containers: []corev1.Container{{
			Name: "importer", Image: Image,
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("600M")}},
		}}},
	}
	// The download does not depend on the pod, so taints must not make it look stuck.
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	pod.Labels = map[string]string{"app": "containerized-data-importer", "cdi.kubevirt.io": "importer"}
	if _, err := j.client.CoreV1().Pods(claim.Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	return claim, nil
}

func (j *importJob) ensureDataVolume(ctx context.Context) (*unstructured.Unstructured, error) {
	volumes := j.dynamic.Resource(dataVolumes).Namespace(j.image.Namespace)
	volume, err := volumes.Get(ctx, j.image.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		volume = &unstructured.Unstructured{}
		volume.SetGroupVersionKind(dataVolumes.GroupVersion().WithKind("DataVolume"))
		volume.SetName(j.image.Name)
		volume.SetOwnerReferences(ownedBy(&j.image, images.GroupVersion().WithKind("VirtualMachineImage"), j.image.Name).OwnerReferences)
		// The API server holds every POST to a young CRD for two seconds, but not an apply.
		volume, err = volumes.Apply(ctx, j.image.Name, volume, metav1.ApplyOptions{FieldManager: "sandbox-importer"})
	}
	if err == nil && !metav1.IsControlledBy(volume, &j.image) {
		err = errLeftOver
	}
	return volume, err
}

// bind ends an import.
func (j *importJob) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	err := j.client.CoreV1().Pods(claim.Namespace).Delete(ctx, importerName(claim), *metav1.NewDeleteOptions(0))
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return j.cluster.Provision(ctx, claim.Namespace, claim.Name, "pvc-"+string(claim.UID))
}

func importerName(claim *corev1.PersistentVolumeClaim) string {
	return "importer-prime-" + string(claim.UID)
}

func ownedBy(owner metav1.Object, kind schema.GroupVersionKind, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}}
}

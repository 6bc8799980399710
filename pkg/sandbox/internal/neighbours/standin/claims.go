package standin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Provision gives a claim a volume of Longhorn's and binds the two. Until then the scheduler places no pod
// that uses the claim. It can be repeated.
func (c *Cluster) Provision(ctx context.Context, namespace, name, volume string) error {
	claims := Client[corev1.PersistentVolumeClaim](c, Claims)
	claim, err := claims.Fetch(ctx, namespace, name)
	if err != nil {
		return err
	}
	_, err = Client[corev1.PersistentVolume](c, Kind{"v1", "PersistentVolume"}).Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: Named("", volume),
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver.longhorn.io", VolumeHandle: volume}},
			ClaimRef:               &corev1.ObjectReference{Namespace: namespace, Name: name, UID: claim.UID},
			StorageClassName:       ptr.Deref(claim.Spec.StorageClassName, ""),
			AccessModes:            claim.Spec.AccessModes,
			VolumeMode:             claim.Spec.VolumeMode,
			Capacity:               claim.Spec.Resources.Requests,
		},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	claim, err = claims.Update(ctx, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeName = volume
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
	})
	if err != nil {
		return err
	}
	_, err = claims.UpdateStatus(ctx, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests}
	})
	return err
}

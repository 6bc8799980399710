package foreign

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// These kinds come by the thousand, and their metadata is larger than all that we read of them.

// Shed implements kube.Shedder.
func (v *VM) Shed() { v.ObjectMeta, v.Status.Conditions = bare(v.ObjectMeta), nil }

// Shed implements kube.Shedder. Migrations and anti-affinity go by the UID and the labels.
func (v *VMI) Shed() {
	uid, labels := v.UID, v.Labels
	v.ObjectMeta = bare(v.ObjectMeta)
	v.UID, v.Labels = uid, labels
}

// Shed implements kube.Shedder.
func (v *Volume) Shed() { v.TypeMeta, v.ObjectMeta = metav1.TypeMeta{}, bare(v.ObjectMeta) }

// Shed implements kube.Shedder.
func (e *Engine) Shed() {
	e.Spec.VolumeName = e.VolumeName()
	e.TypeMeta, e.ObjectMeta = metav1.TypeMeta{}, bare(e.ObjectMeta)
}

// Shed implements kube.Shedder.
func (r *Replica) Shed() { r.TypeMeta, r.ObjectMeta = metav1.TypeMeta{}, bare(r.ObjectMeta) }

func bare(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
}

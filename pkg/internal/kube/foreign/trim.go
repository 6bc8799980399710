package foreign

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// These kinds come by the thousand, and their metadata is larger than all that we read of them.

// Trim implements kube.Trimmer.
func (v *VM) Trim() { v.ObjectMeta, v.Status.Conditions = identity(v.ObjectMeta), nil }

// Trim implements kube.Trimmer. Migrations and anti-affinity go by the UID and the labels.
func (v *VMI) Trim() {
	uid, labels := v.UID, v.Labels
	v.ObjectMeta = identity(v.ObjectMeta)
	v.UID, v.Labels = uid, labels
}

// Trim implements kube.Trimmer.
func (v *Volume) Trim() { v.TypeMeta, v.ObjectMeta = metav1.TypeMeta{}, identity(v.ObjectMeta) }

// Trim implements kube.Trimmer.
func (e *Engine) Trim() {
	e.Spec.VolumeName = e.VolumeName()
	e.TypeMeta, e.ObjectMeta = metav1.TypeMeta{}, identity(e.ObjectMeta)
}

// Trim implements kube.Trimmer.
func (r *Replica) Trim() { r.TypeMeta, r.ObjectMeta = metav1.TypeMeta{}, identity(r.ObjectMeta) }

func identity(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
}

// UnmarshalJSON trims each page, because an informer gathers them all before it trims any.
func (l *VolumeList) UnmarshalJSON(page []byte) error {
	return decodeTrimmed(page, &l.ListMeta, &l.Items)
}

// UnmarshalJSON trims each page.
func (l *EngineList) UnmarshalJSON(page []byte) error {
	return decodeTrimmed(page, &l.ListMeta, &l.Items)
}

// UnmarshalJSON trims each page.
func (l *ReplicaList) UnmarshalJSON(page []byte) error {
	return decodeTrimmed(page, &l.ListMeta, &l.Items)
}

func decodeTrimmed[T any](page []byte, meta *metav1.ListMeta, items *[]T) error {
	err := json.Unmarshal(page, &struct {
		Meta  *metav1.ListMeta `json:"metadata"`
		Items *[]T             `json:"items"`
	}{meta, items})
	for i := range *items {
		kube.Trim(&(*items)[i])
	}
	return err
}

package rancher

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	// PausedAnnotation counts whatever its value.
	PausedAnnotation = "cluster.x-k8s.io/paused"
	// OwnPause is the value by which the upgrade knows its pause from an operator's.
	OwnPause = "harvester-upgrade"
)

// PausedByUpgrade reports whether the upgrade has paused the plane, which may be nil.
func PausedByUpgrade(plane *foreign.ControlPlane) bool {
	return plane != nil && plane.Annotations[PausedAnnotation] == OwnPause
}

// PausedByOthers reports whether somebody else has.
func PausedByOthers(plane *foreign.ControlPlane) bool {
	return plane != nil && metav1.HasAnnotation(plane.ObjectMeta, PausedAnnotation) && !PausedByUpgrade(plane)
}

// Pauses names each thing that keeps Rancher or Cluster API from acting. The plane may be nil.
func Pauses(cluster *foreign.CAPICluster, plane *foreign.ControlPlane) (blockers []v1beta1.Blocker) {
	add := func(kind string, object metav1.ObjectMeta, cause, remedy string) {
		blockers = append(blockers, v1beta1.Blocker{
			Reason:  reasons.ClusterPaused,
			Object:  v1beta1.ObjectReference{Kind: kind, Namespace: object.Namespace, Name: object.Name},
			Message: cause + ", so no node is upgraded",
			Remedy:  remedy,
		})
	}
	unannotate := func(resource string, object metav1.ObjectMeta) string {
		return fmt.Sprintf("kubectl annotate %s -n %s %s %s-", resource, object.Namespace, object.Name, PausedAnnotation)
	}
	if cluster.Spec.Paused {
		remedy := fmt.Sprintf(`kubectl patch clusters.cluster.x-k8s.io -n %s %s --type merge -p '{"spec":{"paused":false}}'`, cluster.Namespace, cluster.Name)
		if said := WaitOf(plane).Message; strings.Contains(said, "rotation") || strings.Contains(said, "restore") {
			remedy = "leave the pause to Rancher, which ends it after this: " + said
		}
		add("Cluster", cluster.ObjectMeta, "Cluster API's cluster has spec.paused", remedy)
	}
	if metav1.HasAnnotation(cluster.ObjectMeta, PausedAnnotation) {
		add("Cluster", cluster.ObjectMeta, "Cluster API's cluster has the annotation "+PausedAnnotation, unannotate("clusters.cluster.x-k8s.io", cluster.ObjectMeta))
	}
	if plane != nil && metav1.HasAnnotation(plane.ObjectMeta, PausedAnnotation) {
		add(foreign.ControlPlanes.Kind, plane.ObjectMeta, "the RKEControlPlane has the annotation "+PausedAnnotation, unannotate("rkecontrolplanes.rke.cattle.io", plane.ObjectMeta))
	}
	return blockers
}

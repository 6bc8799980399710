package rancher

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// pausedAnnotation counts whatever its value.
const pausedAnnotation = "cluster.x-k8s.io/paused"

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
		return fmt.Sprintf("kubectl annotate %s -n %s %s %s-", resource, object.Namespace, object.Name, pausedAnnotation)
	}
	if cluster.Spec.Paused {
		remedy := fmt.Sprintf(`kubectl patch clusters.cluster.x-k8s.io -n %s %s --type merge -p '{"spec":{"paused":false}}'`, cluster.Namespace, cluster.Name)
		if said := WaitOf(plane).Message; strings.Contains(said, "rotation") || strings.Contains(said, "restore") {
			remedy = "leave the pause to Rancher, which ends it after this: " + said
		}
		add("Cluster", cluster.ObjectMeta, "Cluster API's cluster has spec.paused", remedy)
	}
	if metav1.HasAnnotation(cluster.ObjectMeta, pausedAnnotation) {
		add("Cluster", cluster.ObjectMeta, "Cluster API's cluster has the annotation "+pausedAnnotation, unannotate("clusters.cluster.x-k8s.io", cluster.ObjectMeta))
	}
	if plane != nil && metav1.HasAnnotation(plane.ObjectMeta, pausedAnnotation) {
		add(foreign.ControlPlanes.Kind, plane.ObjectMeta, "the RKEControlPlane has the annotation "+pausedAnnotation, unannotate("rkecontrolplanes.rke.cattle.io", plane.ObjectMeta))
	}
	return blockers
}

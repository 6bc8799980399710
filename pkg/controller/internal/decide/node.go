// Package decide holds the upgrade's decisions as functions of data. It makes no request and reads
// no cache, so its tests need no cluster. Package upgrade gathers the data and acts on the answers.
package decide

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

// Node is what a pass knows of a node, with the objects that it came from.
type Node struct {
	nodestate.Observation
	Object *corev1.Node
	// Secret is the node's machine-plan Secret, and Job the one that its state calls for. Either may be nil.
	Secret *metav1.PartialObjectMetadata
	Job    *batchv1.Job
}

// NodeOf describes a node without its Job, and reports whether the record knows the node.
func NodeOf(rec *record.Record, object *corev1.Node, secret *metav1.PartialObjectMetadata) (n *Node, known bool) {
	progress, known := rec.ProgressOf(object)
	n = &Node{Secret: secret, Observation: nodestate.Observation{
		Name:          object.Name,
		Progress:      progress,
		Single:        rec.SingleNode != "",
		Etcd:          !foreign.IsWorker(object),
		Tier:          rancher.TierOf(secret),
		PreRequested:  rancher.PreHook.Pending(secret),
		PostRequested: rancher.PostHook.Pending(secret),
	}}
	n.SetObject(object, rec.Release)
	return n, known
}

// SetObject updates all that follows from the Node object.
func (n *Node) SetObject(object *corev1.Node, target *v1beta1.ReleaseMetadata) {
	n.Object = object
	n.BootID = object.Status.NodeInfo.BootID
	n.Ready = foreign.IsReady(object)
	n.OnTargetOS = object.Status.NodeInfo.OSImage == target.OS
	n.OnTargetKubelet = foreign.RunsKubelet(object, target.Kubernetes)
}

// SetJob updates all that follows from the Job, which may be nil.
func (n *Node) SetJob(job *batchv1.Job) {
	n.Job, n.JobStatus = job, jobs.StatusOf(job)
	if job != nil {
		n.BootToLeave = jobs.BootToLeave(job)
	}
}

// Joined reports whether a node that joined in mid-upgrade is to be upgraded too, with an event that says so.
func (n *Node) Joined() (upgrade bool, event kube.Event) {
	const reason = "NodeJoined"
	switch {
	case n.Single:
		return false, kube.Event{Warning: true, Reason: reason, Message: fmt.Sprintf("Node %s joined during a single-node upgrade and is not upgraded", n.Name)}
	case n.OnTargetOS && n.OnTargetKubelet && !n.WantsSlot():
		return false, kube.Event{Reason: reason, Message: fmt.Sprintf("Node %s joined during the upgrade and already runs the new release", n.Name)}
	}
	return true, kube.Event{Reason: reason, Message: fmt.Sprintf("Node %s joined during the upgrade and will be upgraded too", n.Name)}
}

// Evicting reports whether Rancher has our answer to the pre-drain hook, and has yet to finish evicting the node's pods.
func (n *Node) Evicting() bool {
	if n.Secret == nil {
		return false
	}
	annotations := n.Secret.Annotations
	return annotations[contract.PreHookAnnotation] != "" && annotations[foreign.DrainDoneAnnotation] != annotations[foreign.DrainOptionsAnnotation]
}

// Package rancher reads what Rancher's planner says of its work, and knows the way out of each of
// its waits. The checks and the node phase share it.
package rancher

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Tier is a group of nodes. Rancher finishes one before it takes a node of the next.
type Tier int

// The tiers, in Rancher's order. The zero value is none.
const (
	Bootstrap Tier = iota + 1
	Etcd
	ControlPlane
	Worker
)

var tierNames = map[string]Tier{"bootstrap": Bootstrap, "etcd": Etcd, "control plane": ControlPlane, "worker": Worker}

// TierOf returns the first tier that takes a machine-plan Secret's node.
func TierOf(secret *metav1.PartialObjectMetadata) Tier {
	switch {
	case secret == nil:
		return 0
	case secret.Labels["rke.cattle.io/init-node"] == "true":
		return Bootstrap
	case secret.Labels["rke.cattle.io/etcd-role"] == "true":
		return Etcd
	case secret.Labels["rke.cattle.io/control-plane-role"] == "true":
		return ControlPlane
	}
	return Worker
}

// Wait is what keeps the RKEControlPlane from being Ready.
type Wait struct {
	// Message is empty if nothing does. The other fields are parts of it, if it is about a tier.
	Message string
	verb    string
	Tier    Tier
	// Machine and Detail are set only if it names one Machine. A longer list includes those that
	// merely await their turn, and says nothing of any.
	Machine, Detail string
}

var tierWait = regexp.MustCompile(`(?s)^(draining|uncordoning|configuring|non-ready|failing) ([a-z ]+) (?:node|machine)\(s\) (?:([^ ,:]+): (.*))?`)

// WaitOf reads the RKEControlPlane, which may be nil. The provisioning Cluster's status.ready is of
// no use: it never returns to false.
func WaitOf(plane *foreign.ControlPlane) Wait {
	if plane == nil || plane.Status.Conditions.Get("Ready").True() {
		return Wait{}
	}
	wait := Wait{Message: plane.Status.Conditions.Get("Ready").Message}
	if parts := tierWait.FindStringSubmatch(wait.Message); parts != nil {
		wait.verb, wait.Tier, wait.Machine, wait.Detail = parts[1], tierNames[parts[2]], parts[3], parts[4]
	}
	return wait
}

// OnDrain reports whether the planner waits for a drain or its hooks.
func (w Wait) OnDrain() bool { return w.verb == "draining" || w.verb == "uncordoning" }

// OnPlans reports whether the planner waits for nodes to run their plans.
func (w Wait) OnPlans() bool { return w.verb == "configuring" }

// Complaint reports whether the planner has been through every tier, and only finds fault with a
// Machine's health. It keeps appliedSpec at the old spec for as long as it does.
func (w Wait) Complaint() bool {
	return (w.verb == "non-ready" || w.verb == "failing") && !strings.Contains(w.Message, "join url")
}

// Paused reports whether the planner has stopped for a pause.
func (w Wait) Paused() bool { return w.Message == "CAPI cluster or RKEControlPlane is paused" }

// OwnWait returns what the planner waits for on one Machine, if anything.
func OwnWait(machine *foreign.Machine) string {
	if condition := machine.Status.Conditions.Get("Reconciled"); !condition.True() {
		return condition.Message
	}
	return ""
}

// OnOldKubelet reports whether a Machine's wait says that its plan is applied, and its kubelet still old.
func OnOldKubelet(wait string) bool { return strings.Contains(wait, "waiting for kubelet to update") }

// Remedy is the way out of a wait, of the planner or of one Machine.
func Remedy(wait string) string {
	probes := strings.Contains(wait, "waiting for probes")
	switch {
	// These two serve on their node's loopback, so Rancher's probes are the only sign of their expiry.
	// Rancher's own rotation is no way out: it waits for the same probes, and in mid-rollout it makes
	// the planner skip the drain hooks.
	case probes && (strings.Contains(wait, "controller-manager") || strings.Contains(wait, "scheduler")):
		return "if it lasts, the serving certificates of kube-controller-manager and kube-scheduler have probably expired; to rotate them on that node, " +
			"delete the files in the two folders of those names under /var/lib/rancher/rke2/server/tls, restart rke2-server, and remove both containers with crictl"
	case probes, OnOldKubelet(wait), strings.Contains(wait, "applying plan"), strings.Contains(wait, "plan to be applied"), strings.Contains(wait, "initial plan"):
		return "if it lasts, repair what the node's log shows: journalctl -u rancher-system-agent -u rke2-server -u rke2-agent"
	case strings.Contains(wait, "machine(s)"):
		return "repair what the Machine's conditions name: kubectl describe machines.cluster.x-k8s.io -n fleet-local"
	}
	return "if it lasts, repair what Rancher's log shows: kubectl logs -n cattle-system -l app=rancher --tail 200"
}

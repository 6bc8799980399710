package replicas

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Outlook says why a volume lacks replicas, and what gets it more.
type Outlook struct {
	facts  []string
	Remedy string
}

// Detail is the end of a message about the volume.
func (o Outlook) Detail() string { return strings.Join(append([]string{""}, o.facts...), "; ") }

// OutlookOf judges a volume by its own replicas. The node named leaving, if any, is about to be drained.
func OutlookOf(volume *foreign.Volume, replicas []*foreign.Replica, nodes []*corev1.Node, leaving string) (o Outlook) {
	storageNodes, away := outOfService(nodes, leaving)
	// failed has the replicas that are not just waiting for their node.
	var failed []string
	var rebuilding bool
	copies := sets.New[string]()
	for _, replica := range replicas {
		switch {
		case whole(replica):
			copies.Insert(replica.Spec.NodeID)
		case replica.Spec.NodeID == "":
		case replica.Spec.FailedAt == "":
			rebuilding = true
		default:
			if !slices.Contains(away, replica.Spec.NodeID) {
				failed = append(failed, replica.Name)
			}
			o.facts = append(o.facts, fmt.Sprintf("replica %s on %s has failed", replica.Name, replica.Spec.NodeID))
		}
	}
	slices.Sort(failed)
	slices.Sort(o.facts)
	scheduled := volume.Status.Conditions.Get("Scheduled")
	unplaced := scheduled.Status == string(corev1.ConditionFalse)
	if unplaced {
		o.facts = append(o.facts, fmt.Sprintf("Longhorn can place no replica, and says %q", cmp.Or(scheduled.Message, scheduled.Reason)))
	}

	wanted := volume.Spec.NumberOfReplicas
	// A volume that wants more replicas than there are nodes is never Scheduled, and is rebuilt all the same.
	hopeless := unplaced && (wanted <= storageNodes || failed == nil)
	switch {
	case wanted == 1:
		o.Remedy = "waiting will not help: " + AddReplica(volume)
	case rebuilding:
		o.Remedy = "let Longhorn finish rebuilding"
	case !hopeless && failed != nil && copies.Len() > 0:
		o.Remedy = "let Longhorn rebuild it; if that has not begun after a few minutes: " +
			Kubectl("delete", "replicas", strings.Join(failed, " "))
	case away != nil:
		// Uncordoning is no advice: the cordon may be that of a node in mid-upgrade.
		o.Remedy = "Longhorn can rebuild it once these nodes are back in service: " + strings.Join(away, ", ")
	case hopeless:
		o.Remedy = "waiting will not help, unless a node has only just come back: free space, add a disk or allow scheduling in Longhorn " +
			"on a node that lacks a working replica and has the volume's tags"
		if copies.Len() > 1 && copies.Len() < wanted {
			o.Remedy += "; or settle for the replicas that it has: " + SetReplicas(volume, copies.Len())
		}
	default:
		o.Remedy = "let Longhorn rebuild it"
	}
	return o
}

// outOfService counts the storage nodes, and names those on which Longhorn builds no replica for now.
func outOfService(nodes []*corev1.Node, leaving string) (storageNodes int, away []string) {
	for _, node := range nodes {
		if !foreign.HostsVMs(node) {
			continue
		}
		storageNodes++
		if node.Name != leaving && (!foreign.IsReady(node) || node.Spec.Unschedulable) {
			away = append(away, node.Name)
		}
	}
	slices.Sort(away)
	return storageNodes, away
}

// LastReplica is the blocker for a volume whose last copy holds a node's drain.
func LastReplica(volume *foreign.Volume, node, drainPolicy string) (blocker v1beta1.Blocker, holds bool) {
	blocker = v1beta1.Blocker{
		Reason: reasons.LastReplica,
		Object: foreign.Volumes.Ref(volume.Namespace, volume.Name),
		Node:   node,
		Message: fmt.Sprintf("Longhorn holds the drain, because %s has its last working replica on %s and %s is %s",
			subject(volume), node, foreign.DrainPolicySetting, drainPolicy),
	}
	var ways []string
	if volume.Status.State != "detached" {
		ways = append(ways, fmt.Sprintf("%s until %s is back", StopUsers(volume), node))
	}
	switch drainPolicy {
	case "always-allow":
		return blocker, false
	case LenientDrainPolicy:
	default:
		ways = append(ways, "let stopped replicas go: "+SetSetting(foreign.DrainPolicySetting, LenientDrainPolicy))
	}
	blocker.Remedy = strings.Join(ways, ", and ")
	if volume.Status.State != "detached" && volume.Spec.NumberOfReplicas == 1 {
		blocker.Remedy += "; or " + AddReplica(volume)
	}
	return blocker, ways != nil
}

// LenientDrainPolicy is Harvester's, under which only a running replica holds a drain.
const LenientDrainPolicy = "allow-if-replica-is-stopped"

func subject(volume *foreign.Volume) string {
	if claim := volume.Status.Claim; claim.Name != "" {
		return "the volume of claim " + claim.Namespace + "/" + claim.Name
	}
	return "the volume"
}

// StopUsers is the advice that gets a volume detached.
func StopUsers(volume *foreign.Volume) string {
	users := sets.New[string]()
	for _, workload := range volume.Status.Claim.Workloads {
		if workload.Name != "" {
			users.Insert(workload.Kind + " " + volume.Status.Claim.Namespace + "/" + workload.Name)
		}
	}
	advice := "stop what uses volume " + volume.Name
	if users.Len() > 0 {
		advice += " (" + strings.Join(sets.List(users), ", ") + ")"
	}
	return advice
}

// AddReplica is the advice for a volume of one replica.
func AddReplica(volume *foreign.Volume) string {
	if volume.Spec.DataLocality == "strict-local" {
		return "move its data to a volume that is not strict-local, which can have a second replica"
	}
	return "give it a second replica: " + SetReplicas(volume, 2)
}

// SetReplicas is the command that gives a volume that many replicas.
func SetReplicas(volume *foreign.Volume, count int) string {
	return Patch("volumes", volume.Name, fmt.Sprintf(`{"spec":{"numberOfReplicas":%d}}`, count))
}

// SetSetting is the command that changes one of Longhorn's settings.
func SetSetting(name, value string) string {
	return Patch("settings", name, fmt.Sprintf(`{"value":%q}`, value))
}

// Patch is the command that merges JSON into one of Longhorn's objects.
func Patch(resource, name, change string) string {
	return Kubectl("patch", resource, name+" --type merge -p '"+change+"'")
}

// Kubectl is a command on one of Longhorn's resources, whose bare names also mean other kinds.
func Kubectl(verb, resource, arguments string) string {
	return fmt.Sprintf("kubectl %s %s.longhorn.io -n %s %s", verb, resource, contract.LonghornNamespace, arguments)
}

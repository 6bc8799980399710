package checks

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

var nodeChecks = []check{
	{name: "nodes", traits: lenient, needs: needs(nodes, machinePlans, upgradeRecord), run: checkNodes},
	{name: "hostnames", traits: essential, needs: needs(nodes), run: checkHostnames},
	{name: "machines", traits: lenient, needs: needs(nodes, machines), run: checkMachines},
	{name: "witness", traits: lenient, needs: needs(nodes), run: checkWitness},
	{name: "disk-space", traits: essential | lenient, needs: needs(kubelets, upgradeRecord), run: ifHalfUpgraded(checkDiskSpace, keepImages), skip: switchedOff(options.SkipDiskCheck)},
	{name: "clocks", traits: advisory, needs: needs(kubelets), run: checkClocks},
	{name: "certificates", traits: essential | lenient, needs: needs(certificates, upgradeRecord), run: ifHalfUpgraded(checkCertificates, rotateLater)},
}

const (
	keepImages = "free space under /usr/local on the node, but remove no image: those of the new release are loaded already, and look unused"
	// A plan that follows one of Rancher's rotation comes with no drain.
	rotateLater = "finish the upgrade before any rotation, which would make Rancher skip the drain hooks; RKE2 renews certificates that are about to expire when it restarts"
)

// ifHalfUpgraded gives a check's blockers another remedy on a half-upgraded cluster, which the usual one would harm.
func ifHalfUpgraded(run func(*snapshot) Findings, remedy string) func(*snapshot) Findings {
	return func(s *snapshot) Findings {
		found := run(s)
		for i := range found {
			if found[i].Severity == Blocker && s.Record.HalfUpgraded() {
				found[i].Remedy = remedy
			}
		}
		return found
	}
}

func nodeRef(node *corev1.Node) v1beta1.ObjectReference { return kube.Nodes.Ref("", node.Name) }

func checkNodes(s *snapshot) (found Findings) {
	for _, node := range s.nodes {
		if !foreign.IsReady(node) {
			found = append(found, blocker(nodeRef(node), "look at the node's console and bring it back; if it is dead for good, remove it from the cluster", "node %q is not Ready", node.Name))
		}
		inMaintenance := node.Annotations["harvesterhci.io/maintain-status"] != "" || node.Annotations["harvesterhci.io/drain-requested"] != ""
		const leaveMaintenance = "take the node out of maintenance mode"
		switch {
		case node.Spec.Unschedulable && inMaintenance:
			found = append(found, blocker(nodeRef(node), leaveMaintenance, "node %q is unschedulable", node.Name))
		case node.Spec.Unschedulable && (s.inTurn(node) || s.inRanchersDrain(node)):
			// Uncordoning it would hold up its reboot, or not last. checkClusterReady names a drain that is stuck.
		case node.Spec.Unschedulable:
			found = append(found, blocker(nodeRef(node), "kubectl uncordon "+node.Name, "node %q is unschedulable", node.Name))
		case inMaintenance:
			found = append(found, blocker(nodeRef(node), leaveMaintenance, "node %q is entering maintenance mode", node.Name))
		}
	}
	return found
}

// inTurn reports whether an unfinished upgrade has taken the node out of service.
func (s *snapshot) inTurn(node *corev1.Node) bool {
	if !s.Record.HalfUpgraded() {
		return false
	}
	progress, _ := s.Record.ProgressOf(node)
	return nodestate.InFlight(progress)
}

// checkHostnames wants the label to be the name. system-upgrade-controller lists a node by the one and
// looks for it by the other, so it deletes each Job that it makes for such a node.
func checkHostnames(s *snapshot) (found Findings) {
	for _, node := range s.nodes {
		label := node.Labels[corev1.LabelHostname]
		if label == node.Name {
			continue
		}
		// The kubelet sets the label at every start: to the node's name, unless RKE2's configuration says otherwise.
		remedy := fmt.Sprintf("kubectl label node %s --overwrite %s=%[1]s; so that it lasts, remove any node-label with that key from the node's /etc/rancher/rke2 and /oem; "+
			"and change any selector of a VM or a volume that has the old value", node.Name, corev1.LabelHostname)
		if len(validation.IsValidLabelValue(node.Name)) > 0 {
			remedy = "remove the node from the cluster, and join it again under a name of at most 63 characters"
		}
		found = append(found, blocker(nodeRef(node), remedy,
			"the label %s of node %q is %q and not its name, so system-upgrade-controller would run no Job on it", corev1.LabelHostname, node.Name, label))
	}
	return found
}

// checkMachines wants one Machine for each Node: Rancher upgrades Machines, and progress is kept by Node.
func checkMachines(s *snapshot) (found Findings) {
	if len(s.nodes) == 0 {
		return Findings{blocker(kube.Nodes.Ref("", ""), "point kubectl at a Harvester cluster", "no nodes found")}
	}
	if len(s.nodes) != len(s.machines) {
		found = append(found, blocker(v1beta1.ObjectReference{Kind: "Machine"}, "follow the remedy for each Node or Machine that has no partner",
			"node count (%d) does not match machine count (%d)", len(s.nodes), len(s.machines)))
	}
	machineOf, byName := map[string]string{}, map[string]*foreign.Machine{}
	for _, node := range s.nodes {
		machineOf[node.Name] = node.Annotations[foreign.MachineAnnotation]
	}
	for _, machine := range s.machines {
		byName[machine.Name] = machine
		found = append(found, checkMachine(machine, machineOf)...)
	}
	for _, node := range s.nodes {
		rejoin := "move its VMs and replicas off, and remove it: kubectl delete node " + node.Name + "; then install the host afresh, to join it again"
		if !foreign.IsManaged(node) {
			found = append(found, blocker(nodeRef(node), "if it is a Harvester node: kubectl label node "+node.Name+" --overwrite "+foreign.ManagedLabel+"=true; or else remove it from the cluster",
				"node %q lacks the label %s=true", node.Name, foreign.ManagedLabel))
		}
		switch name := machineOf[node.Name]; {
		case name == "":
			found = append(found, blocker(nodeRef(node), rejoin, "node %q lacks the annotation %s", node.Name, foreign.MachineAnnotation))
		case byName[name] == nil:
			found = append(found, blocker(nodeRef(node), rejoin, "machine %q of node %q does not exist, so Rancher would never upgrade the node", name, node.Name))
		case byName[name].Status.NodeRef.Name != node.Name:
			found = append(found, blocker(nodeRef(node), rejoin, "machine %q of node %q points to node %q", name, node.Name, byName[name].Status.NodeRef.Name))
		}
	}
	return found
}

func checkMachine(machine *foreign.Machine, machineOf map[string]string) (found Findings) {
	object := v1beta1.ObjectReference{Kind: "Machine", Namespace: machine.Namespace, Name: machine.Name}
	id, node := machine.Namespace+"/"+machine.Name, machine.Status.NodeRef.Name
	remove := "if its host has left the cluster: kubectl delete machines.cluster.x-k8s.io -n " + machine.Namespace + " " + machine.Name
	if machine.Status.Phase != "Running" {
		found = append(found, blocker(object, "wait for it; or, "+remove,
			"machine %s is not running (phase %s, node %s)", id, cmp.Or(machine.Status.Phase, "none"), cmp.Or(node, "none")))
	}
	switch partner, exists := machineOf[node]; {
	case node == "":
		found = append(found, blocker(object, remove, "machine %s has no node reference", id))
	case !exists:
		found = append(found, blocker(object, remove, "machine %s points to node %q, which does not exist", id, node))
	case partner != "" && partner != machine.Name:
		// Deleting a Machine also deletes the Node that it points to.
		found = append(found, blocker(object, "find out which of the two Machines is the node's own; deleting either removes the node",
			"machine %s points to node %q, which belongs to machine %q", id, node, partner))
	}
	return found
}

var witnessTaint = corev1.Taint{Key: foreign.EtcdLabel, Value: "true", Effect: corev1.TaintEffectNoExecute}

func checkWitness(s *snapshot) (found Findings) {
	witnesses := slices.DeleteFunc(slices.Clone(s.nodes), func(node *corev1.Node) bool { return !foreign.IsWitness(node) })
	for _, node := range witnesses {
		if len(witnesses) > 1 {
			found = append(found, warning(nodeRef(node), "remove all witnesses but one",
				"node %q is one of %d witnesses, and Harvester supports one", node.Name, len(witnesses)))
		}
		if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&witnessTaint) }) {
			found = append(found, blocker(nodeRef(node), "kubectl taint node "+node.Name+" "+witnessTaint.ToString(),
				"witness node %q lacks its taint, so drained pods could land on a node that has no storage", node.Name))
		}
	}
	return found
}

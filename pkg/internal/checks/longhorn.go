package checks

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

var (
	engineImages     = listOf(foreign.EngineImages, contract.LonghornNamespace, func(s *snapshot) *[]*foreign.EngineImage { return &s.engineImages })
	longhornSettings = listOf(foreign.LonghornSettings, contract.LonghornNamespace, func(s *snapshot) *[]*foreign.Setting { return &s.longhornSettings })
	longhornManager  = oneOf(kube.DaemonSets, contract.LonghornNamespace, foreign.LonghornManager,
		func(s *snapshot) **appsv1.DaemonSet { return &s.longhornManager })
)

const lookAtManagers = "see why its pods are not ready: kubectl describe pods -n " + contract.LonghornNamespace + " -l app=" + foreign.LonghornManager

func longhornNodeRef(name string) v1beta1.ObjectReference {
	return foreign.LonghornNodes.Ref(contract.LonghornNamespace, name)
}

func (s *snapshot) longhornSetting(name string) string {
	if i := slices.IndexFunc(s.longhornSettings, func(setting *foreign.Setting) bool { return setting.Name == name }); i >= 0 {
		return s.longhornSettings[i].Value
	}
	return ""
}

func (s *snapshot) longhornNodesByName() map[string]*foreign.LonghornNode {
	byName := map[string]*foreign.LonghornNode{}
	for _, node := range s.longhornNodes {
		byName[node.Name] = node
	}
	return byName
}

// checkStorageHealth passes on what Longhorn reports of itself. A node that is down is left to the
// check of the nodes.
func checkStorageHealth(s *snapshot) (found Findings) {
	byName, down := s.longhornNodesByName(), int32(0)
	for _, host := range s.hosts() {
		switch node := byName[host.Name]; {
		case !foreign.IsReady(host):
			down++
		case node == nil:
			found = append(found, blocker(longhornNodeRef(host.Name), lookAtManagers, "Longhorn has never run on storage node %q", host.Name))
		case !node.Status.Conditions.Get("Ready").True():
			remedy := lookAtManagers
			if node.Status.Conditions.Get("Ready").Reason == "KubernetesNodePressure" {
				remedy = "relieve the node of that pressure: kubectl describe node " + host.Name
			}
			found = append(found, blocker(longhornNodeRef(host.Name), remedy, "Longhorn is not ready on node %q: %s", host.Name, node.Status.Conditions.Get("Ready").Why()))
		default:
			found = append(found, checkDisks(node)...)
		}
	}
	manager := kube.DaemonSets.Ref(contract.LonghornNamespace, foreign.LonghornManager)
	if s.longhornManager == nil {
		return append(found, blocker(manager, "have Fleet deploy ManagedChart fleet-local/harvester again", "Longhorn's DaemonSet does not exist"))
	}
	if status := s.longhornManager.Status; status.NumberReady+down < status.DesiredNumberScheduled {
		found = append(found, blocker(manager, lookAtManagers, "only %d of Longhorn's %d managers are ready", status.NumberReady, status.DesiredNumberScheduled))
	}
	return append(found, checkEngineImage(s)...)
}

// checkDisks only warns: the volumes that a lost disk has degraded have a check of their own.
func checkDisks(node *foreign.LonghornNode) (found Findings) {
	for name, disk := range node.Status.Disks {
		if !disk.Conditions.Get("Ready").True() {
			object := v1beta1.ObjectReference{Kind: "Disk", Namespace: node.Namespace, Name: node.Name + "/" + name}
			found = append(found, warning(object, "repair or mount the disk, or remove it from the host in Harvester",
				"Longhorn's disk %s on node %q is not ready: %s", name, node.Name, disk.Conditions.Get("Ready").Why()))
		}
	}
	return found
}

// checkEngineImage only warns, since Longhorn can be told to keep engines off some nodes. Its object
// is the setting, because the image and its name change with the upgrade.
func checkEngineImage(s *snapshot) Findings {
	const setting = "default-engine-image"
	image, problem := s.longhornSetting(setting), "it has no EngineImage"
	if i := slices.IndexFunc(s.engineImages, func(e *foreign.EngineImage) bool { return e.Spec.Image == image }); i >= 0 {
		if s.engineImages[i].Status.State == "deployed" {
			return nil
		}
		problem = s.engineImages[i].Status.Conditions.Get("ready").Why()
	}
	return Findings{warning(foreign.LonghornSettings.Ref(contract.LonghornNamespace, setting),
		"see why its pods are not ready: kubectl describe pods -n "+contract.LonghornNamespace+" -l longhorn.io/component=engine-image",
		"Longhorn's engine image %q is not deployed, so new volumes may not attach: %s", image, problem)}
}

func checkStorageNodes(s *snapshot) Findings {
	return slices.Concat(checkStorageTaints(s), checkClosedNodes(s), checkLeftoverNodes(s))
}

// checkStorageTaints looks ahead: the old pod stays under a new taint, and the upgrade replaces it.
func checkStorageTaints(s *snapshot) (found Findings) {
	for _, host := range s.hosts() {
		// Harvester taints a node that is down or in maintenance, and takes that back by itself.
		if s.longhornManager == nil || !foreign.IsReady(host) || host.Spec.Unschedulable {
			continue
		}
		if taints := foreign.TaintsAgainst(s.longhornManager, host); len(taints) > 0 {
			list, command := foreign.Untaint(host.Name, taints)
			found = append(found, blocker(nodeRef(host), command+"; put it back after the upgrade",
				"storage node %q has the taint %s, which %s does not tolerate, so its new pod would never start there", host.Name, list, foreign.LonghornManager))
		}
	}
	return found
}

// checkClosedNodes finds the nodes on which Longhorn would not rebuild the replicas that their reboot fails.
func checkClosedNodes(s *snapshot) (found Findings) {
	byName, open := s.longhornNodesByName(), 0
	var closed []*foreign.LonghornNode
	for _, host := range s.hosts() {
		switch node := byName[host.Name]; {
		case node == nil || node.TakesReplicas():
			open++
		case len(node.Spec.Disks) > 0:
			closed = append(closed, node)
		}
	}
	volume := s.volumeWanting(open + 1)
	if volume == nil {
		return nil
	}
	for _, node := range closed {
		remedy := "allow scheduling on one of its disks in Longhorn"
		if !node.Spec.AllowScheduling {
			// Longhorn refuses scheduling together with eviction.
			remedy = replicas.Patch("nodes", node.Name, `{"spec":{"allowScheduling":true,"evictionRequested":false}}`)
		}
		found = append(found, blocker(longhornNodeRef(node.Name), remedy,
			"scheduling is off on node %q or its disks, so Longhorn would not rebuild replicas there after its reboot, and the volume of %s wants %d on the %d nodes that take any",
			node.Name, claimOf(volume), volume.Spec.NumberOfReplicas, open).overriddenBy("list every such volume in the plan's annotation "+contract.WaiveVolumesAnnotation+" (--waive-volumes)"))
	}
	return found
}

// volumeWanting returns a healthy volume in use that has at least that many replicas, or nil.
func (s *snapshot) volumeWanting(count int) (first *foreign.Volume) {
	for _, volume := range s.volumesAtRisk() {
		inUse := volume.Status.State == "attached" && volume.Status.Robustness == "healthy"
		if inUse && volume.Spec.NumberOfReplicas >= count && (first == nil || volume.Name < first.Name) {
			first = volume
		}
	}
	return first
}

// checkLeftoverNodes finds what Longhorn keeps of removed hosts. Its webhook lets a node go only once
// scheduling is off and no replica is left.
func checkLeftoverNodes(s *snapshot) (found Findings) {
	for _, node := range s.longhornNodes {
		if slices.ContainsFunc(s.nodes, func(n *corev1.Node) bool { return n.Name == node.Name && !foreign.IsWitness(n) }) {
			continue
		}
		found = append(found, warning(longhornNodeRef(node.Name), "the upgrade does not wait for it; if its data is not needed: "+
			replicas.Patch("nodes", node.Name, `{"spec":{"allowScheduling":false}}`)+"; "+
			replicas.Kubectl("delete", "replicas", "-l longhornnode="+node.Name)+"; "+replicas.Kubectl("delete", "nodes", node.Name),
			"Longhorn still lists node %q, which is no storage node of the cluster", node.Name))
	}
	return found
}

// checkStorageSettings finds the settings under which a node's turn would never end.
func checkStorageSettings(s *snapshot) (found Findings) {
	refuse := func(setting, usual, format string, args ...any) {
		found = append(found, blocker(foreign.LonghornSettings.Ref(contract.LonghornNamespace, setting),
			replicas.SetSetting(setting, usual)+"; if ManagedChart fleet-local/harvester sets it in longhorn.defaultSettings, change it there too", format, args...))
	}
	const rebuilds = "concurrent-replica-rebuild-per-node-limit"
	if s.longhornSetting(rebuilds) == "0" && len(s.hosts()) > 1 {
		refuse(rebuilds, "5", "Longhorn's %s is 0, so the replicas of a rebooted node would never be rebuilt", rebuilds)
	}
	if volume := s.volumeWanting(len(s.hosts())); volume != nil && s.longhornSetting(foreign.DrainPolicySetting) == "block-for-eviction" {
		refuse(foreign.DrainPolicySetting, replicas.LenientDrainPolicy,
			"Longhorn's %s is block-for-eviction, and a drain would never end, because the volume of %s has no node to move a replica to",
			foreign.DrainPolicySetting, claimOf(volume))
	}
	return found
}

func checkStorageEviction(s *snapshot) (found Findings) {
	for _, node := range s.longhornNodes {
		evicting := node.Spec.EvictionRequested
		for _, disk := range node.Spec.Disks {
			evicting = evicting || disk.EvictionRequested
		}
		if evicting {
			found = append(found, warning(longhornNodeRef(node.Name), "let the eviction finish, then clear evictionRequested",
				"Longhorn is asked to move replicas off node %q or one of its disks", node.Name))
		}
	}
	return found
}

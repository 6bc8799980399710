package checks

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

var storageChecks = []check{
	{name: "storage-health", traits: lenient | health, needs: needs(nodes, longhornNodes, longhornManager, longhornSettings, engineImages), run: checkStorageHealth},
	{name: "storage-nodes", traits: lenient, needs: needs(nodes, longhornNodes, longhornManager, volumes), run: checkStorageNodes},
	{name: "storage-settings", traits: lenient, needs: needs(nodes, longhornSettings, volumes), run: checkStorageSettings},
	{name: "data-engine", traits: lenient, needs: needs(nodes, volumes), run: checkV2Volumes},
	{name: "volume-health", traits: lenient | health, needs: needs(nodes, volumes, doubtfulReplicas), run: checkVolumeHealth, skip: betweenNodes},
	{name: "single-replica", traits: lenient, needs: needs(nodes, volumes), run: checkSingleReplicas},
	{name: "idle-volumes", traits: advisory, needs: needs(nodes, volumes, doubtfulReplicas), run: checkIdleVolumes},
	{name: "backing-images", traits: lenient, needs: needs(nodes, backingImages), run: checkBackingImages},
	{name: "storage-eviction", traits: advisory, needs: needs(longhornNodes), run: checkStorageEviction},
	{name: "storage-network", traits: lenient, needs: needs(storageNetworks), run: checkStorageNetwork},
}

type storageParts struct {
	volumes []*foreign.Volume
	// doubtfulReplicas are by volume.
	doubtfulReplicas map[string][]*foreign.Replica
	backingImages    []*foreign.BackingImage
	longhornNodes    []*foreign.LonghornNode
	longhornManager  *appsv1.DaemonSet
	longhornSettings []*foreign.Setting
	engineImages     []*foreign.EngineImage
	addressing       addressing
}

func volumeRef(volume *foreign.Volume) v1beta1.ObjectReference {
	return foreign.Volumes.Ref(volume.Namespace, volume.Name)
}

// claimOf names a volume as its user knows it.
func claimOf(volume *foreign.Volume) string {
	if claim := volume.Status.Claim; claim.Name != "" {
		return claim.Namespace + "/" + claim.Name
	}
	return volume.Namespace + "/" + volume.Name
}

func waive(volume *foreign.Volume) string {
	return annotate(contract.WaiveVolumesAnnotation, volume.Name)
}

// volumesAtRisk are those that a drain can take a replica from, less those that the plan waives.
// With one storage node there is no drain, and nowhere to keep a second replica.
func (s *snapshot) volumesAtRisk() []*foreign.Volume {
	if len(s.hosts()) < 2 {
		return nil
	}
	waived := contract.WaivedVolumes(s.Plan)
	return slices.DeleteFunc(slices.Clone(s.volumes), func(volume *foreign.Volume) bool {
		return waived.Has(volume.Name) || volume.DeletionTimestamp != nil
	})
}

func checkVolumeHealth(s *snapshot) (found Findings) {
	storageNodes := len(s.hosts())
	for _, volume := range s.volumesAtRisk() {
		wanted, robustness := volume.Spec.NumberOfReplicas, volume.Status.Robustness
		switch {
		case robustness == "faulted":
			found = append(found, warning(volumeRef(volume), "salvage or delete it", "the volume of %s is faulted", claimOf(volume)).downIf(true))
		case s.Stage == End:
			// After the last node, rebuilding is usual and may take hours.
		case robustness != "degraded" || volume.Status.State == "detached":
		case wanted > storageNodes:
			found = append(found, warning(volumeRef(volume), "the upgrade asks only for what the nodes can hold; to make the volume healthy: "+replicas.SetReplicas(volume, storageNodes),
				"the volume of %s wants %d replicas on %d storage nodes, so it stays degraded", claimOf(volume), wanted, storageNodes))
		default:
			outlook := replicas.OutlookOf(volume, s.doubtfulReplicas[volume.Name], s.nodes, "")
			finding := blocker(volumeRef(volume), outlook.Remedy,
				"there are degraded volumes, please check all volumes are healthy: the volume of %s lacks some of its %d replicas%s",
				claimOf(volume), wanted, outlook.Detail()).overriddenBy(waive(volume))
			if len(s.nodes) < 3 {
				finding.Severity = Warning
			}
			found = append(found, finding)
		}
	}
	return found
}

func checkSingleReplicas(s *snapshot) (found Findings) {
	if len(s.hosts()) < 2 {
		return nil
	}
	waived := contract.WaivedVolumes(s.Plan)
	for _, volume := range s.volumes {
		active := slices.Contains([]string{"creating", "attaching", "attached"}, volume.Status.State)
		switch {
		case volume.Spec.NumberOfReplicas != 1 || volume.DeletionTimestamp != nil:
		case active && waived.Has(volume.Name):
			found = append(found, warning(volumeRef(volume), replicas.StopUsers(volume)+" when its replica's node has its turn; or "+replicas.AddReplica(volume),
				"the volume of %s is waived, but Longhorn holds the drain of its only replica's node for as long as it is in use", claimOf(volume)))
		case active:
			found = append(found, blocker(volumeRef(volume), replicas.AddReplica(volume)+"; or "+replicas.StopUsers(volume)+", and "+skipDetached,
				"active single-replica volumes found: %s", claimOf(volume)).
				overriddenBy(waive(volume)+", and stop what uses the volume while its replica's node is upgraded"))
		case !waived.Has(volume.Name) && !options.SkipDetachedReplicas.On(s.Plan):
			found = append(found, blocker(volumeRef(volume), replicas.AddReplica(volume)+"; or back it up, and use the override",
				"single-replica volumes found: %s", claimOf(volume)).overriddenBy(skipDetached))
		}
	}
	return found
}

var skipDetached = annotate(options.SkipDetachedReplicas.Key, "true")

// checkV2Volumes follows Longhorn, which cannot upgrade its v2 data engine under an attached volume.
// The new instance manager needs the hugepages of the old one, which stays for as long as it is used.
func checkV2Volumes(s *snapshot) (found Findings) {
	severity := Blocker
	if len(s.hosts()) < 2 {
		// Nothing waits for a lone node's instance managers, and its reboot detaches every volume.
		severity = Warning
	}
	for _, volume := range s.volumes {
		if volume.UsesV2Engine() {
			finding := blocker(volumeRef(volume), replicas.StopUsers(volume)+" until the plan has reached ClusterUpgraded",
				"the volume of %s uses the v2 data engine, which Longhorn cannot upgrade while a volume is attached", claimOf(volume))
			finding.Severity = severity
			found = append(found, finding)
		}
	}
	return found
}

// doubtfulReplicas reads only the replicas of degraded volumes, and of detached ones, whose robustness
// Longhorn does not report. All replicas together would be the largest list of a large cluster.
var doubtfulReplicas = &input{what: "the replicas of detached and degraded volumes", after: volumes, read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
	names := sets.New[string]()
	for _, volume := range s.volumes {
		doubtful := volume.Status.State == "detached" || volume.Status.Robustness == "degraded"
		if doubtful && s.Stage != End {
			names.Insert(volume.Name)
		}
	}
	var storage replicas.Storage
	for _, some := range kube.Among(foreign.EngineVolumeLabel, names) {
		page, err := foreign.Replicas.In(client, contract.LonghornNamespace).List(ctx,
			metav1.ListOptions{LabelSelector: some, ResourceVersion: s.replicasVersion()})
		if err != nil {
			return err
		}
		storage.Replicas = append(storage.Replicas, page...)
	}
	s.doubtfulReplicas = storage.ByVolume()
	return nil
}}

func checkIdleVolumes(s *snapshot) (found Findings) {
	storageNodes := len(s.hosts())
	for _, volume := range s.volumesAtRisk() {
		working := 0
		for _, replica := range s.doubtfulReplicas[volume.Name] {
			if replica.Spec.FailedAt == "" && replica.Spec.NodeID != "" {
				working++
			}
		}
		used := slices.ContainsFunc(volume.Status.Claim.Workloads, func(w foreign.VolumeWorkload) bool {
			return w.PodStatus == "Running" || w.PodStatus == "Pending"
		})
		possible := min(volume.Spec.NumberOfReplicas, storageNodes)
		switch state := volume.Status.State; {
		case state == "attached" && !used:
			found = append(found, warning(volumeRef(volume), "detach it in Longhorn",
				"the volume of %s is attached but has no running workload, and would hold up its node's drain", claimOf(volume)))
		case state == "detached" && possible > 1 && working < possible:
			found = append(found, warning(volumeRef(volume), "attach it once, so that Longhorn rebuilds it",
				"the detached volume of %s has %d of its %d replicas", claimOf(volume), working, volume.Spec.NumberOfReplicas))
		}
	}
	return found
}

func checkBackingImages(s *snapshot) (found Findings) {
	advised := min(3, len(s.hosts()))
	for _, image := range s.backingImages {
		if advised < 2 || image.Spec.Copies >= advised {
			continue
		}
		finding := warning(foreign.BackingImages.Ref(image.Namespace, image.Name),
			replicas.Patch(foreign.BackingImages.Resource, image.Name, fmt.Sprintf(`{"spec":{"minNumberOfCopies":%d}}`, advised)),
			"the backing image has minNumberOfCopies %d, and %d keep it available while a node is away", image.Spec.Copies, advised)
		if image.Spec.Copies == 0 {
			finding.Severity = Blocker
		}
		found = append(found, finding)
	}
	return found
}

package checks

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
)

var storageChecks = []check{
	{name: "volume-health", traits: lenient, needs: needs(nodes, volumes), run: checkVolumeHealth},
	{name: "single-replica", traits: lenient, needs: needs(nodes, volumes), run: checkSingleReplicas},
	{name: "idle-volumes", traits: advisory, needs: needs(nodes, volumes, detachedReplicas), run: checkIdleVolumes},
	{name: "backing-images", traits: lenient, needs: needs(nodes, backingImages), run: checkBackingImages},
	{name: "storage-eviction", traits: advisory, needs: needs(longhornNodes), run: checkStorageEviction},
	{name: "storage-network", traits: lenient, needs: needs(storageNetworks), run: checkStorageNetwork},
}

type storageParts struct {
	volumes          []*foreign.Volume
	detachedReplicas []*foreign.Replica
	backingImages    []*backingImage
	longhornNodes    []*longhornNode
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
			found = append(found, warning(volumeRef(volume), "salvage or delete it", "the volume of %s is faulted", claimOf(volume)))
		case robustness != "degraded" || volume.Status.State == "detached":
		case wanted > storageNodes:
			found = append(found, warning(volumeRef(volume), "lower its number of replicas; the upgrade asks only for what the nodes can hold",
				"the volume of %s wants %d replicas on %d storage nodes, so it stays degraded", claimOf(volume), wanted, storageNodes))
		default:
			finding := blocker(volumeRef(volume), "let Longhorn finish rebuilding, or give it the disk space to do so",
				"there are degraded volumes, please check all volumes are healthy: the volume of %s lacks some of its %d replicas",
				claimOf(volume), wanted).overriddenBy(waive(volume))
			if len(s.nodes) < 3 {
				finding.Severity = Warning
			}
			found = append(found, finding)
		}
	}
	return found
}

func checkSingleReplicas(s *snapshot) (found Findings) {
	for _, volume := range s.volumesAtRisk() {
		switch {
		case volume.Spec.NumberOfReplicas != 1:
		case slices.Contains([]string{"creating", "attaching", "attached"}, volume.Status.State):
			found = append(found, blocker(volumeRef(volume), "give it a second replica, or stop what uses it",
				"active single-replica volumes found: %s", claimOf(volume)).overriddenBy(waive(volume)))
		case !options.SkipDetachedReplicas.On(s.Plan):
			found = append(found, blocker(volumeRef(volume), "give it a second replica, or back it up",
				"single-replica volumes found: %s", claimOf(volume)).overriddenBy(annotate(options.SkipDetachedReplicas.Key, "true")))
		}
	}
	return found
}

// detachedReplicas reads only the replicas of detached volumes, whose robustness Longhorn does not
// report. All replicas together would be the largest list of a large cluster.
var detachedReplicas = &input{what: "the replicas of detached volumes", after: volumes, read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
	const namesPerRequest = 150
	var names []string
	for _, volume := range s.volumes {
		if volume.Status.State == "detached" && len(validation.IsValidLabelValue(volume.Name)) == 0 {
			names = append(names, volume.Name)
		}
	}
	s.detachedReplicas = nil
	for batch := range slices.Chunk(names, namesPerRequest) {
		replicas, err := foreign.Replicas.In(client, contract.LonghornNamespace).List(ctx,
			metav1.ListOptions{LabelSelector: "longhornvolume in (" + strings.Join(batch, ",") + ")"})
		if err != nil {
			return err
		}
		s.detachedReplicas = append(s.detachedReplicas, replicas...)
	}
	return nil
}}

func checkIdleVolumes(s *snapshot) (found Findings) {
	storageNodes, working := len(s.hosts()), map[string]int{}
	for _, replica := range s.detachedReplicas {
		if replica.Spec.FailedAt == "" && replica.Spec.NodeID != "" {
			working[replica.Spec.VolumeName]++
		}
	}
	for _, volume := range s.volumesAtRisk() {
		used := slices.ContainsFunc(volume.Status.Claim.Workloads, func(w foreign.VolumeWorkload) bool {
			return w.PodStatus == "Running" || w.PodStatus == "Pending"
		})
		possible := min(volume.Spec.NumberOfReplicas, storageNodes)
		switch state := volume.Status.State; {
		case state == "attached" && !used:
			found = append(found, warning(volumeRef(volume), "detach it in Longhorn",
				"the volume of %s is attached but has no running workload, and would hold up its node's drain", claimOf(volume)))
		case state == "detached" && possible > 1 && working[volume.Name] < possible:
			found = append(found, warning(volumeRef(volume), "attach it once, so that Longhorn rebuilds it",
				"the detached volume of %s has %d of its %d replicas", claimOf(volume), working[volume.Name], volume.Spec.NumberOfReplicas))
		}
	}
	return found
}

type backingImage struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Copies int `json:"minNumberOfCopies"`
	} `json:"spec"`
}

var backingImageKind = foreign.LonghornKind[backingImage]("BackingImage", "backingimages")

func checkBackingImages(s *snapshot) (found Findings) {
	advised := min(3, len(s.hosts()))
	for _, image := range s.backingImages {
		if advised < 2 || image.Spec.Copies >= advised {
			continue
		}
		finding := warning(backingImageKind.Ref(image.Namespace, image.Name), "raise its spec.minNumberOfCopies",
			"the backing image has minNumberOfCopies %d, and %d keep it available while a node is away", image.Spec.Copies, advised)
		if image.Spec.Copies == 0 {
			finding.Severity = Blocker
		}
		found = append(found, finding)
	}
	return found
}

type evictable struct {
	EvictionRequested bool `json:"evictionRequested"`
}

type longhornNode struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		evictable
		Disks map[string]evictable `json:"disks"`
	} `json:"spec"`
}

var longhornNodeKind = foreign.LonghornKind[longhornNode]("Node", "nodes")

func checkStorageEviction(s *snapshot) (found Findings) {
	for _, node := range s.longhornNodes {
		evicting := node.Spec.EvictionRequested
		for _, disk := range node.Spec.Disks {
			evicting = evicting || disk.EvictionRequested
		}
		if evicting {
			found = append(found, warning(longhornNodeKind.Ref(node.Namespace, node.Name), "let the eviction finish, then clear evictionRequested",
				"Longhorn is asked to move replicas off node %q or one of its disks", node.Name))
		}
	}
	return found
}

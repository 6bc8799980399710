package eligibility

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// Kubelets returns the version of each node's kubelet.
func Kubelets(nodes []*corev1.Node) []string {
	versions := make([]string, len(nodes))
	for i, node := range nodes {
		versions[i] = node.Status.NodeInfo.KubeletVersion
	}
	return versions
}

// Misnamed reports whether a Version is named as one release while its ISO holds another.
func Misnamed(versionName, held string) bool {
	named, namesRelease := release.ParseVersion(versionName)
	actual, released := release.ParseVersion(held)
	return namesRelease && (!released || !core(named).Equal(core(actual)))
}

// Offer is a Version of the cluster.
type Offer struct {
	Name string
	// Release has no Kubernetes if the ISO was not read, and then only what the Version says of it.
	Release v1beta1.ReleaseMetadata
}

// Refusal says why a cluster that runs from, with these kubelets, cannot take the offer.
func (o Offer) Refusal(from string, kubelets []string) error {
	if o.Release.Kubernetes != "" {
		return Check(from, o.Release, kubelets)
	}
	if err := Suspect(from, o.Name); err != nil {
		return err
	}
	if err := checkHarvester(from, o.Release.Harvester, o.Release.MinUpgradableVersion); err != nil {
		return fmt.Errorf("going by the Version alone, %w", err)
	}
	return nil
}

// Compare orders offers from the oldest release, with development builds last.
func Compare(a, b Offer) int {
	first, firstReleased := release.ParseVersion(a.Release.Harvester)
	second, secondReleased := release.ParseVersion(b.Release.Harvester)
	switch {
	case firstReleased && secondReleased && !first.Equal(second):
		return first.Compare(second)
	case firstReleased && !secondReleased:
		return -1
	case secondReleased && !firstReleased:
		return 1
	}
	return strings.Compare(a.Name, b.Name)
}

// Paths returns, for each offer that can be reached, the names of the offers to take one after
// another, ending in its own. Of the shortest ways, it takes the one through the newest releases.
func Paths(from string, kubelets []string, offers []Offer) [][]string {
	type stop struct {
		release  string
		kubelets []string
		path     []string
	}
	newestFirst := make([]int, len(offers))
	for i := range offers {
		newestFirst[i] = i
	}
	slices.SortFunc(newestFirst, func(a, b int) int { return Compare(offers[b], offers[a]) })

	paths := make([][]string, len(offers))
	for queue := []stop{{from, kubelets, nil}}; len(queue) > 0; queue = queue[1:] {
		here := queue[0]
		for _, i := range newestFirst {
			offer := offers[i]
			if paths[i] != nil || offer.Refusal(here.release, here.kubelets) != nil {
				continue
			}
			paths[i] = append(slices.Clone(here.path), offer.Name)
			// A development build is no way to anything: any cluster may take one, and none may leave it.
			if _, released := release.ParseVersion(offer.Release.Harvester); released {
				queue = append(queue, stop{offer.Release.Harvester, offer.kubeletsAfter(), paths[i]})
			}
		}
	}
	return paths
}

func (o Offer) kubeletsAfter() []string {
	if o.Release.Kubernetes == "" {
		return nil
	}
	return []string{o.Release.Kubernetes}
}

// MissingLine names the first release line between two releases that no offer is of, such as v1.8, or is empty.
func MissingLine(fromText, toText string, offers []Offer) string {
	from, fromReleased := release.ParseVersion(fromText)
	to, toReleased := release.ParseVersion(toText)
	if !fromReleased || !toReleased || from.Major() != to.Major() {
		return ""
	}
	for minor := from.Minor() + 1; minor < to.Minor(); minor++ {
		if !slices.ContainsFunc(offers, func(offer Offer) bool {
			held, released := release.ParseVersion(offer.Release.Harvester)
			return released && held.Major() == from.Major() && held.Minor() == minor
		}) {
			return fmt.Sprintf("v%d.%d", from.Major(), minor)
		}
	}
	return ""
}

// Architecture refuses an ISO that is for other processors than a node's. What is unknown passes.
func Architecture(iso string, nodes []*corev1.Node) error {
	for _, node := range nodes {
		if own := node.Status.NodeInfo.Architecture; own != "" && iso != "" && own != iso {
			return fmt.Errorf("it is for architecture %s, and node %s is %s", iso, node.Name, own)
		}
	}
	return nil
}

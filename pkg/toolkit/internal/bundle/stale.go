package bundle

import (
	"path"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
)

// ReleaseListsDir has a folder for each release that the ISO knows all the images of.
const ReleaseListsDir = "bundle/harvester/images-lists-archive"

// CurrentRelease stands for the ISO's own release in ReleaseList.
const CurrentRelease = "current"

// keptNames are images that may be needed long after their release has gone.
var keptNames = []string{
	// Jobs of this upgrade and of the built-in one.
	ToolkitName, "harvester-upgrade",
	// Volumes keep their engine until they are upgraded one by one.
	"longhorn-engine", "longhorn-instance-manager",
	// Collection of upgrade logs.
	"mirrored-banzaicloud-fluentd", "mirrored-kube-logging-fluentd", "mirrored-fluent-fluent-bit",
	// The driver disk of Windows VMs, which stopped VMs still name.
	"vmdp",
}

// ReleaseList is the path of the list of all of a release's images.
func ReleaseList(version string) string {
	return path.Join(ReleaseListsDir, version, "image_list_all.txt")
}

// UpgradeImage has the release's elemental and its add-on manifests.
func UpgradeImage(harvesterVersion string) string {
	return "rancher/harvester-upgrade:" + harvesterVersion
}

// InstallerImage has Helm and Rancher's chart.
func InstallerImage(rancherVersion string) string {
	return "rancher/system-agent-installer-rancher:" + rancherVersion
}

// Stale returns the candidates that are neither current nor on the keep list, fully qualified.
func Stale(candidates, current []string) []string {
	needed := map[imageref.Reference]bool{}
	for _, name := range current {
		needed[imageref.Parse(name)] = true
	}
	var stale []string
	for _, name := range candidates {
		if ref := imageref.Parse(name); !needed[ref] && !slices.Contains(keptNames, ref.Name()) {
			stale = append(stale, ref.String())
		}
	}
	slices.Sort(stale)
	return slices.Compact(stale)
}

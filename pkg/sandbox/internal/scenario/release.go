package scenario

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// newestLine is the minor version that a development build belongs to unless its name gives one.
const newestLine = 9

// Release is a harvester-release.yaml. Keys that are left out follow from Harvester.
type Release struct {
	Harvester                        string `json:"harvester,omitempty"`
	HarvesterChart                   string `json:"harvesterChart,omitempty"`
	OS                               string `json:"os,omitempty"`
	Kubernetes                       string `json:"kubernetes,omitempty"`
	Rancher                          string `json:"rancher,omitempty"`
	MonitoringChart                  string `json:"monitoringChart,omitempty"`
	LoggingChart                     string `json:"loggingChart,omitempty"`
	LoggingChartHarvesterEventRouter string `json:"loggingChartHarvesterEventRouter,omitempty"`
	KubeVirt                         string `json:"kubevirt,omitempty"`
	// MinUpgradableVersion is a pointer because an empty value, which sets no limit, differs from none.
	MinUpgradableVersion *string             `json:"minUpgradableVersion,omitempty"`
	RancherDependencies  RancherDependencies `json:"rancherDependencies,omitzero"`
	// UpgradeManager is "embedded" or true in a release that embeds the manager.
	UpgradeManager any `json:"upgradeManager,omitempty"`
}

// RancherDependencies are the charts that Rancher upgrades itself.
type RancherDependencies struct {
	Fleet          Dependency `json:"fleet,omitzero"`
	FleetCRD       Dependency `json:"fleet-crd,omitzero"`
	RancherWebhook Dependency `json:"rancher-webhook,omitzero"`
}

// Dependency is the version of a chart and of the application in it.
type Dependency struct {
	Chart string `json:"chart,omitempty"`
	App   string `json:"app,omitempty"`
}

// ReleaseOf returns the release of a Harvester version. The versions of its
// parts are those of v1.7.1 and v1.8.0, carried on to other lines and patches.
func ReleaseOf(harvester string) Release {
	release := Release{Harvester: harvester}
	release.setDefaults()
	return release
}

var (
	linePattern    = regexp.MustCompile(`^v?1\.(\d{1,3})(?:\.(\d{1,3}))?(?:$|[-+])`)
	releasePattern = regexp.MustCompile(`^v?\d+\.\d+\.\d+(?:$|[-+])`)
	candidatePart  = regexp.MustCompile(`-rc\d+`)
)

// Line returns the minor version: 8 for v1.8.2, v1.8.0-rc1 and v1.8-head.
func (r Release) Line() int {
	line, _ := r.lineAndPatch()
	return line
}

// KubeletVersion returns what a kubelet of this release reports.
func (r Release) KubeletVersion() string {
	return KubeletVersion(r.Kubernetes)
}

// KubeletVersion returns what the kubelet of an RKE2 version reports, which omits a release candidate's number.
func KubeletVersion(rke2 string) string {
	return candidatePart.ReplaceAllString(rke2, "")
}

// Helm names the program that the release's Rancher comes with. Rancher v2.15 moved to Helm 4.
func (r Release) Helm() string {
	if r.Line() >= 9 {
		return "helm4"
	}
	return "helm"
}

// Longhorn returns the tag of Longhorn's images, which only the Harvester chart states.
func (r Release) Longhorn() string {
	line, patch := r.lineAndPatch()
	return fmt.Sprintf("v1.%d.%d", line+3, patch+1)
}

func (r Release) lineAndPatch() (line, patch int) {
	match := linePattern.FindStringSubmatch(r.Harvester)
	if match == nil {
		return newestLine, 0
	}
	line, _ = strconv.Atoi(match[1])
	patch, _ = strconv.Atoi(match[2]) // 0 when there is none
	return line, patch
}

func (r *Release) setDefaults() {
	line, patch := r.lineAndPatch()
	chart, minimum := strings.TrimPrefix(r.Harvester, "v"), fmt.Sprintf("v1.%d.0", max(line-1, 0))
	if !releasePattern.MatchString(r.Harvester) {
		chart, minimum = "0.0.0-"+strings.ReplaceAll(r.Harvester, "_", "-"), ""
	}
	kubevirtPatch := patch
	if line < 8 {
		kubevirtPatch += 2
	}
	// Rancher's charts are numbered after the Rancher line that they belong to.
	rancherChart := func(upstream string) string { return fmt.Sprintf("%d.0.%d+up%s", line+101, patch, upstream) }

	r.HarvesterChart = cmp.Or(r.HarvesterChart, chart)
	r.OS = cmp.Or(r.OS, "Harvester "+r.Harvester)
	r.Kubernetes = cmp.Or(r.Kubernetes, fmt.Sprintf("v1.%d.%d+rke2r1", line+27, patch+2))
	r.Rancher = cmp.Or(r.Rancher, fmt.Sprintf("v2.%d.%d", line+6, patch))
	r.MonitoringChart = cmp.Or(r.MonitoringChart, rancherChart(fmt.Sprintf("%d.9.1", line+69)))
	r.LoggingChart = cmp.Or(r.LoggingChart, rancherChart(fmt.Sprintf("4.%d.0", line+2)))
	r.LoggingChartHarvesterEventRouter = cmp.Or(r.LoggingChartHarvesterEventRouter, "rancher/harvester-eventrouter:"+r.Harvester)
	r.KubeVirt = cmp.Or(r.KubeVirt, fmt.Sprintf("1.%d.%d-1.1", max(line-1, 0), kubevirtPatch))
	r.MinUpgradableVersion = cmp.Or(r.MinUpgradableVersion, &minimum)

	for dependency, minor := range map[*Dependency]int{
		&r.RancherDependencies.Fleet:          line + 7,
		&r.RancherDependencies.FleetCRD:       line + 7,
		&r.RancherDependencies.RancherWebhook: line + 2,
	} {
		dependency.App = cmp.Or(dependency.App, fmt.Sprintf("0.%d.%d", minor, patch))
		dependency.Chart = cmp.Or(dependency.Chart, rancherChart(dependency.App))
	}
}

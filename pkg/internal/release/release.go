// Package release reads what a Harvester ISO says about itself.
package release

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// File is the path of the release's description in the ISO.
const File = "harvester-release.yaml"

// MaxMetadataSize is the largest release file, bundle file or image list that is read.
const MaxMetadataSize = 1 << 20

// Release is the content of File.
type Release struct {
	Harvester            string `yaml:"harvester"`
	HarvesterChart       string `yaml:"harvesterChart"`
	OS                   string `yaml:"os"`
	Kubernetes           string `yaml:"kubernetes"`
	Rancher              string `yaml:"rancher"`
	MonitoringChart      string `yaml:"monitoringChart"`
	LoggingChart         string `yaml:"loggingChart"`
	EventRouterImage     string `yaml:"loggingChartHarvesterEventRouter"`
	KubeVirt             string `yaml:"kubevirt"`
	MinUpgradableVersion string `yaml:"minUpgradableVersion"`
	// UpgradeManager is "embedded" or true in a release whose Harvester binary holds the upgrade manager.
	UpgradeManager yamlv3.Node `yaml:"upgradeManager"`
	// RancherDependencies has the charts that Rancher upgrades by itself, by release name.
	RancherDependencies map[string]Dependency `yaml:"rancherDependencies"`
}

// Dependency is the version of a chart and of its application.
type Dependency struct {
	Chart string `yaml:"chart"`
	App   string `yaml:"app"`
}

// Parse reads File. Unknown keys are ignored, and every missing one is named.
func Parse(content []byte) (*Release, error) {
	if len(content) > MaxMetadataSize {
		return nil, fmt.Errorf("%s is larger than %d bytes", File, MaxMetadataSize)
	}
	// This decoder gives a string field the text as written, so that 1.10 stays 1.10.
	var r Release
	if err := yamlv3.Unmarshal(content, &r); err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", File, err)
	}
	var missing []string
	require := func(key string, value *string) {
		if *value = strings.TrimSpace(*value); *value == "" {
			missing = append(missing, key)
		}
	}
	require("harvester", &r.Harvester)
	require("harvesterChart", &r.HarvesterChart)
	require("os", &r.OS)
	require("kubernetes", &r.Kubernetes)
	require("rancher", &r.Rancher)
	require("monitoringChart", &r.MonitoringChart)
	require("loggingChart", &r.LoggingChart)
	require("loggingChartHarvesterEventRouter", &r.EventRouterImage)
	require("kubevirt", &r.KubeVirt)
	for _, name := range []string{"fleet", "fleet-crd", "rancher-webhook"} {
		dependency := r.RancherDependencies[name]
		require("rancherDependencies."+name+".chart", &dependency.Chart)
		require("rancherDependencies."+name+".app", &dependency.App)
		if len(missing) == 0 {
			r.RancherDependencies[name] = dependency
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%s lacks %s", File, strings.Join(missing, ", "))
	}
	r.MinUpgradableVersion = strings.TrimSpace(r.MinUpgradableVersion)
	return &r, nil
}

// EmbedsManager reports whether the release's Harvester can finish a plan. A value that is not
// understood counts as no, which is safe: a dedicated manager can upgrade to any release.
func (r *Release) EmbedsManager() bool {
	value := strings.ToLower(strings.TrimSpace(r.UpgradeManager.Value))
	return value == "embedded" || value == "true"
}

// Metadata is the part of the release that a plan's status shows.
func (r *Release) Metadata() *v1beta1.ReleaseMetadata {
	return &v1beta1.ReleaseMetadata{
		Harvester:            r.Harvester,
		HarvesterChart:       r.HarvesterChart,
		OS:                   r.OS,
		Kubernetes:           r.Kubernetes,
		Rancher:              r.Rancher,
		MonitoringChart:      r.MonitoringChart,
		MinUpgradableVersion: r.MinUpgradableVersion,
	}
}

// ParseImageList reads a list with one image a line, sorted and without repeats.
func ParseImageList(content []byte) []string {
	var images []string
	lineEnd := func(r rune) bool { return r == '\n' || r == '\r' }
	for line := range bytes.FieldsFuncSeq(bytes.TrimPrefix(content, []byte("\xef\xbb\xbf")), lineEnd) {
		if image := string(bytes.TrimSpace(line)); image != "" && !strings.HasPrefix(image, "#") {
			images = append(images, image)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

package eligibility

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

func TestPaths(t *testing.T) {
	var offers []Offer
	var want []string
	for _, c := range []struct{ name, release, kubernetes, minimum, path string }{
		{"v1.6.1", "v1.6.1", "v1.33.5", "", ""},
		{"v1.7.2", "v1.7.2", "v1.34.4", "v1.6.0", "v1.7.2"},
		{"v1.8.0", "v1.8.0", "v1.35.2", "v1.7.0", "v1.8.0"},
		{"latest", "v1.8.1", "v1.35.4", "v1.7.0", "latest"},
		{"v1.8.2", "v1.8.2", "v1.35.5", "v1.7.2", "latest v1.8.2"},
		{"v1.9.0", "v1.9.0", "v1.36.1", "", "latest v1.9.0"},
		{"v1.10.0", "v1.10.0", "", "", "latest v1.9.0 v1.10.0"},
		{"v1.12.0", "v1.12.0", "", "", ""},
		{"nightly", "master-1a2b", "v1.35.9", "", "nightly"},
	} {
		offers = append(offers, Offer{c.name, v1beta1.ReleaseMetadata{Harvester: c.release, Kubernetes: c.kubernetes, MinUpgradableVersion: c.minimum}})
		want = append(want, c.path)
	}
	for i, path := range Paths("v1.7.1", []string{"v1.34.3+rke2r3"}, offers) {
		assert.Equal(t, want[i], strings.Join(path, " "), offers[i].Name)
	}
}

func TestMisnamed(t *testing.T) {
	for name, want := range map[string]bool{"v1.8.0": false, "1.8.0-customized": false, "next": false, "": false, "v1.8.1": true} {
		assert.Equal(t, want, Misnamed(name, "v1.8.0"), name)
	}
}

package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/release/isofile"
)

func TestAnISOForOtherProcessorsIsNotOffered(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{Architecture: "amd64"}}}
	for architecture, want := range map[string]versionState{"amd64": versionAvailable, "": versionAvailable, "arm64": versionUnusable} {
		version := &listedVersion{Release: "v1.8.0", label: &isofile.Label{Architecture: architecture}}
		version.offer.Name, version.offer.Release.Harvester = "next", version.Release
		(&catalogue{Running: "v1.7.1", Versions: []*listedVersion{version}}).judge([]*corev1.Node{node})
		assert.Equal(t, want, version.State, "%q: %s", architecture, version.Notes)
	}
}

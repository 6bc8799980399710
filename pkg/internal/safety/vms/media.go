package vms

import (
	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// MediaPinsIn returns Cluster.MediaPins for an upgrade to a release, for those who have no toolkit's profile to ask.
func MediaPinsIn(target string) bool {
	version, released := release.ParseVersion(target)
	return released && version.Major() == 1 && version.Minor() < 8
}

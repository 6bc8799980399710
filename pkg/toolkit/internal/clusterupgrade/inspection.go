package clusterupgrade

import (
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Inspection tries what Steps will read and parse, and changes nothing.
func Inspection(target profile.Upgrade, repo Repo) []step.Step {
	u := &upgrade{profile: target, iso: &iso{repo: repo}}
	return append([]step.Step{{Name: "read-release", Run: u.readRelease}},
		step.Inspection(step.Finding{Remedy: "use the release's published ISO"},
			step.Step{Name: "check-release-files", Run: u.checkReleaseFiles})...)
}

package node

import (
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Inspect finds what on the host would doom a later step, while the upgrade can still be undone.
func (w *Work) Inspect(profile.Upgrade) []step.Step {
	return append([]step.Step{w.readRelease()},
		step.Inspection(step.Finding{Remedy: "use the release's published ISO"}, w.checkOSSource())...)
}

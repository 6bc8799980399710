package release

import "github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"

// RepoStatus is the repo's verdict on its ISO: all that the manager needs from it, in one reply.
// The repo is asked with the query parameter RepoSourceParameter.
type RepoStatus struct {
	// Problem says why the ISO cannot be used. When it is set, nothing else is.
	Problem string `json:"problem,omitempty"`

	Release *v1beta1.ReleaseMetadata `json:"release,omitempty"`
	// Architecture is the one that the ISO is for, as Go and Kubernetes spell it, if the ISO shows it.
	Architecture string `json:"architecture,omitempty"`
	// ToolkitImage is the ISO's image of this project's toolkit, if any. Another of that name does not count.
	ToolkitImage string `json:"toolkitImage,omitempty"`
	// EmbedsManager is whether the release's Harvester binary holds the upgrade manager.
	EmbedsManager bool `json:"embedsManager,omitempty"`

	// Lines are the release lines that the repo's toolkit has a profile for, such as v1.8.
	Lines []string `json:"lines,omitempty"`
	// Profile is the line whose profile serves this release, and empty if none does.
	Profile string `json:"profile,omitempty"`
	// Development is set when the release is a development build, which takes the newest profile.
	Development bool `json:"development,omitempty"`

	// StaleImages are the source release's images that the target does not need and that may go.
	StaleImages []string `json:"staleImages,omitempty"`
	// CleanupSkipped says why the stale images cannot be worked out.
	CleanupSkipped string `json:"cleanupSkipped,omitempty"`
}

// RepoSourceParameter carries the version that the cluster is upgraded from.
const RepoSourceParameter = "source"

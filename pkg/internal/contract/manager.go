package contract

import "time"

const (
	// ManagerName names the manager's chart and its add-on, and is its pods' app.kubernetes.io/name.
	ManagerName = "harvester-upgrade-manager"
	// ManagerSelector is the label selector for the manager's pods.
	ManagerSelector = "app.kubernetes.io/name=" + ManagerName
	// LeaseName is the Lease in HarvesterNamespace that all managers share, embedded or not.
	LeaseName = ManagerName
)

// The defaults of Settings.
const (
	DefaultCAPIWindow = 30 * time.Second
	DefaultPatience   = 30 * time.Minute
)

// Settings configure a manager. controller.Options describes each. A dedicated manager inherits them
// from the embedded one that starts it.
type Settings struct {
	ToolkitImage   string
	CAPIWindow     time.Duration
	Patience       time.Duration
	DisableHealing bool
}

// IsOurs reports whether the labels are those of the manager or of a plan's child.
func IsOurs(labels map[string]string) bool {
	return labels[PlanLabel] != "" || labels["app.kubernetes.io/name"] == ManagerName
}

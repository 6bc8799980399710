package scenario

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Rancher lists the ways in which Rancher can misbehave.
type Rancher struct {
	// ExtraDrains is how many nodes of a tier it drains beyond the tier's concurrency.
	// With any, the first node shares a tier with the other etcd members.
	ExtraDrains int `json:"extraDrains,omitempty"`
	// DrainAgain names nodes that it takes through the drain once more after they have finished.
	DrainAgain []string `json:"drainAgain,omitempty"`
	// SkipHooks names nodes that get their first new plan with no drain and no hooks.
	SkipHooks []string `json:"skipHooks,omitempty"`
	// KubeletDelay makes it ask for post-drain this long before the node shows the new kubelet.
	KubeletDelay metav1.Duration `json:"kubeletDelay,omitzero"`
	// ConditionDelay is how long the Cluster's conditions lag behind the control plane's.
	ConditionDelay metav1.Duration `json:"conditionDelay,omitzero"`
}

// Fleet lists the ways in which Fleet can misbehave.
type Fleet struct {
	// ResetConfig makes its upgrade blank the API server's URL and CA in the controller's configuration.
	ResetConfig bool `json:"resetConfig,omitempty"`
	// StuckRelease names a release (fleet, fleet-crd or rancher-webhook) whose
	// upgrade stays pending until it is rolled back.
	StuckRelease string `json:"stuckRelease,omitempty"`
	// StuckChart names a ManagedChart that never becomes ready at a new version.
	StuckChart string `json:"stuckChart,omitempty"`
	// ChartDelay is how long a ManagedChart takes to deploy.
	ChartDelay metav1.Duration `json:"chartDelay,omitzero"`
}

// SUC changes the limits that Rancher's chart gives system-upgrade-controller's Jobs.
type SUC struct {
	// BackoffLimit defaults to 99.
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
	// JobDeadline applies to Plans that set none. It defaults to 15m.
	JobDeadline metav1.Duration `json:"jobDeadline,omitzero"`
	// JobTTL is how long a finished Job stays. It defaults to 15m.
	JobTTL metav1.Duration `json:"jobTTL,omitzero"`
}

// Longhorn lists the ways in which Longhorn can misbehave.
type Longhorn struct {
	// RebuildDelay is how long a replica takes to rebuild.
	RebuildDelay metav1.Duration `json:"rebuildDelay,omitzero"`
	// NeverRebuild names nodes whose replicas stay failed once they have failed.
	NeverRebuild []string `json:"neverRebuild,omitempty"`
	// StaleEngine names nodes whose instance manager lists an engine that is
	// gone, and so keeps its disruption budget until someone deletes that.
	StaleEngine []string `json:"staleEngine,omitempty"`
}

// KubeVirt lists the ways in which KubeVirt can misbehave.
type KubeVirt struct {
	// MigrationDelay is how long a live migration takes.
	MigrationDelay metav1.Duration `json:"migrationDelay,omitzero"`
}

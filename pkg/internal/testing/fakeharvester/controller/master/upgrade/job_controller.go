// Package upgrade is a STAND-IN for Harvester's built-in upgrade controller. built_in.go is the real adapter.
package upgrade

// Harvester's names, which the adapter uses.
const (
	StateSucceeded      = "Succeeded"
	upgradeCleanupLabel = "harvesterhci.io/upgradeCleanup"
)

package options

import "github.com/harvester/upgrade-manager/pkg/internal/contract"

// The switches that Harvester's built-in Upgrade has no counterpart for.
var (
	Abort            = Switch{Annotation: Annotation{Key: contract.AbortAnnotation}}
	SuspendSchedules = Switch{Annotation: Annotation{Key: contract.SuspendSchedulesAnnotation}}
)

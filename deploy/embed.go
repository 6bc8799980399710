// Package deploy carries the Helm chart, so that programs can install it outside a checkout.
package deploy

import "embed"

// Charts holds charts/harvester-upgrade-manager.
//
//go:embed all:charts
var Charts embed.FS

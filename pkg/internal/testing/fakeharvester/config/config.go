// Package config is a STAND-IN for Harvester's pkg/config: as much of its shape as the adapter meets.
package config

import (
	"github.com/rancher/wrangler/v3/pkg/generated/controllers/core"
	"k8s.io/client-go/rest"
)

// Management is what Harvester hands to each of its controllers.
type Management struct {
	RestConfig *rest.Config
	// CoreFactory leads to the one controller factory that all of Harvester shares.
	CoreFactory *core.Factory
}

// Options are Harvester's flags.
type Options struct {
	Namespace   string
	Threadiness int
	HCIMode     bool
}

// Package clients is a STAND-IN for Harvester's pkg/webhook/clients.
package clients

import "k8s.io/client-go/rest"

// Clients is what Harvester hands to its webhook.
type Clients struct{ RESTConfig *rest.Config }

package foreign

import (
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// IPPools are Whereabouts' ranges of addresses.
var IPPools = kube.Kind[IPPool]{Group: "whereabouts.cni.cncf.io", Version: "v1alpha1", Kind: "IPPool", Resource: "ippools"}

// IPPool is a range, and the addresses that are taken from it.
type IPPool struct {
	Spec struct {
		Range       string              `json:"range"`
		Allocations map[string]struct{} `json:"allocations"`
	} `json:"spec"`
}

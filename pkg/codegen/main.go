// Command codegen writes the deep-copy functions and wrangler controllers of our API group.
// It is a module of its own to keep the generators out of the main go.mod; scripts/generate runs it.
package main

import (
	controllergen "github.com/rancher/wrangler/v3/pkg/controller-gen"
	"github.com/rancher/wrangler/v3/pkg/controller-gen/args"
)

const (
	module = "github.com/harvester/upgrade-manager"
	group  = "management.harvesterhci.io"
)

func main() {
	kind := func(name string) args.Type {
		return args.Type{Package: module + "/pkg/apis/" + group + "/v1beta1", Version: "v1beta1", Name: name}
	}
	// Foreign groups must never be listed: generated code registers its kinds process-wide,
	// which panics a host program that has Go types of its own for them.
	controllergen.Run(args.Options{
		OutputPackage: module + "/pkg/generated",
		Boilerplate:   "pkg/codegen/header.txt",
		Groups: map[string]args.Group{
			group: {Types: []any{kind("UpgradePlan"), kind("Version")}, GenerateTypes: true},
		},
	})
}

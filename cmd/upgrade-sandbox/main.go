// Command upgrade-sandbox runs a rehearsal cluster on one machine.
package main

import (
	"os"

	"github.com/harvester/upgrade-manager/pkg/sandbox"
)

func main() {
	if err := sandbox.Command().Execute(); err != nil {
		os.Exit(1)
	}
}

// Command upgrade-manager runs the controllers and the admission webhook.
package main

import (
	"os"

	"github.com/harvester/upgrade-manager/pkg/manager"
)

func main() {
	if manager.Command().Execute() != nil {
		os.Exit(1)
	}
}

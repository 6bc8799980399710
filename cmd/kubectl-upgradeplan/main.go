// Command kubectl-upgradeplan is the operator's kubectl plugin.
package main

import (
	"os"

	"github.com/harvester/upgrade-manager/pkg/cli"
)

func main() {
	os.Exit(cli.ExitCode(cli.Command().Execute()))
}

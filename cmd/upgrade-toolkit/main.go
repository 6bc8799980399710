// Command upgrade-toolkit does the work of a Harvester upgrade, in the upgrade's pods.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/harvester/upgrade-manager/pkg/toolkit"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := toolkit.Command().ExecuteContext(ctx)
	stop()
	os.Exit(toolkit.ExitCode(err))
}

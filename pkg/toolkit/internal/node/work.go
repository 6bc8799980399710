// Package node has the steps of the subcommands that work on one node's host.
package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// A host's failures are tried again for a short while only: few of them pass by themselves.
const (
	hostTries     = 3
	hostRetryTime = 10 * time.Second
)

// Work is one pod's work on its host.
type Work struct {
	host *host.Host
	repo *bundle.Client
	// toolkit is the running program.
	toolkit   string
	retryTime time.Duration
	// space returns the free and the total bytes of the file system that holds a directory.
	space func(dir string) (free, total uint64, err error)

	// These are set by the step readRelease.
	dir string
	iso description
}

// NewWork prepares the steps for a host.
func NewWork(h *host.Host, repo *bundle.Client) (*Work, error) {
	toolkit, err := os.Executable()
	return &Work{host: h, repo: repo, toolkit: toolkit, retryTime: hostRetryTime, space: h.Space}, err
}

// step makes faults of the ISO and missing programs permanent at once, and other faults of the host
// after a few tries. The repo and the API server are waited for without limit.
func (w *Work) step(name string, run func(context.Context, *step.Job) error) step.Step {
	var failures int
	var firstFailure time.Time
	return step.Step{Name: name, Run: func(ctx context.Context, job *step.Job) error {
		err := run(ctx, job)
		switch {
		case err == nil || ctx.Err() != nil:
		case errors.Is(err, bundle.ErrUnusable), errors.Is(err, host.ErrNoProgram):
			return step.Permanent(err)
		case isHostFailure(err):
			failures++
			if failures == 1 {
				firstFailure = time.Now()
			}
			if failures >= hostTries && time.Since(firstFailure) >= w.retryTime {
				return step.Permanent(err)
			}
		}
		return err
	}}
}

func isHostFailure(err error) bool {
	var command *host.CommandError
	var file *fs.PathError
	var rename *os.LinkError
	return errors.As(err, &command) || errors.As(err, &file) || errors.As(err, &rename)
}

// hostChange needs nothing but the host.
type hostChange func(context.Context, *host.Host) error

func (w *Work) change(name string, change hostChange) step.Step {
	return w.step(name, func(ctx context.Context, _ *step.Job) error { return change(ctx, w.host) })
}

package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Step is a named piece of work that is safe to repeat, from any point at which it was stopped.
type Step struct {
	Name string
	Run  func(ctx context.Context, job *Job) error

	finishing bool
}

// If returns the steps when the condition holds, and none otherwise.
func If(condition bool, steps ...Step) []Step {
	if !condition {
		return nil
	}
	return steps
}

// Together makes one step of several that do not depend on each other, and runs them at once.
func Together(name string, steps ...Step) Step {
	return Step{Name: name, Run: func(ctx context.Context, job *Job) error {
		if job.Rehearsing() {
			// One finding must not cut the other steps short.
			var errs []error
			for _, step := range steps {
				errs = append(errs, job.retry(ctx, step))
			}
			return errors.Join(errs...)
		}
		group, ctx := errgroup.WithContext(ctx)
		for _, step := range steps {
			group.Go(func() error { return job.retry(ctx, step) })
		}
		return group.Wait()
	}}
}

// Journalled notes each step in the record once it has finished, and skips those that are noted,
// so that a later run, even one for another plan, resumes where this one stopped.
func Journalled(subcommand string, steps ...Step) []Step {
	journalled := make([]Step, len(steps))
	for i, step := range steps {
		entry := subcommand + "/" + step.Name
		journalled[i] = Step{Name: step.Name, Run: func(ctx context.Context, job *Job) error {
			current, err := job.Record(ctx)
			if err != nil {
				return err
			}
			if current.Steps[entry] {
				job.Log.Infof("Step %s was finished by an earlier run", step.Name)
				return nil
			}
			if err := step.Run(ctx, job); err != nil {
				return err
			}
			return job.UpdateRecord(ctx, func(r *record.Record) { r.Finish(entry) })
		}}
	}
	return journalled
}

// Run takes the steps in order. It repeats a step that fails until the error is permanent or the
// context ends. Running the first few steps of a list is the same as being killed after them.
func (j *Job) Run(ctx context.Context, steps ...Step) error {
	stopPublishing := j.report.publishInBackground(ctx)
	err := j.runAll(ctx, steps)
	stopPublishing()
	if err != nil && ctx.Err() != nil {
		// Being told to stop is no failure of the work, whatever the interrupted step made of it.
		return fmt.Errorf("stopped before the end: %w", ctx.Err())
	}
	if unstored := j.report.finish(ctx, err); err == nil {
		return unstored
	}
	return err
}

func (j *Job) runAll(ctx context.Context, steps []Step) error {
	for _, step := range steps {
		ctx := ctx
		if step.finishing {
			ctx = context.WithoutCancel(ctx)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		j.Log.Infof("Step %s", step.Name)
		j.report.begin(step.Name)
		if err := j.retry(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return nil
}

func (j *Job) retry(ctx context.Context, step Step) error {
	waiting := j.report.newWaiter()
	defer waiting.close()
	backoff := kube.NewBackoff()
	for refusals := 0; ; {
		err := step.Run(ctx, j)
		if err == nil || IsPermanent(err) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if refusal := j.rehearsal.refusal(err); refusal != nil {
			refusals++
			if refusals == lastingRefusals {
				return *refusal
			}
		}
		j.Log.WithError(err).Warnf("Step %s will be tried again", step.Name)
		waiting.set([]v1beta1.Blocker{j.retrying(fmt.Errorf("%s: %w", step.Name, err))})
		if err := pause(ctx, backoff.Step()); err != nil {
			return err
		}
	}
}

func (j *Job) retrying(err error) v1beta1.Blocker {
	return v1beta1.Blocker{
		Reason:  reasons.Retrying,
		Object:  v1beta1.ObjectReference{Kind: "Job", Namespace: j.PodNamespace, Name: j.JobName},
		Message: err.Error(),
		Remedy:  "the Job keeps trying; if the error stays, remove its cause",
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

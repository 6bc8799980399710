package toolkit

import (
	"context"
	"os"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/joblog"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// keepLog stores the log of a pod that has run to its end, well or badly. Losing it fails nothing.
func keepLog(ctx context.Context, job *step.Job, tail *joblog.Tail, outcome error) {
	const limit = 5 * time.Second
	plan := podspec.Builder{PlanName: job.PlanName, PlanUID: job.PlanUID}
	log := joblog.Log{Work: os.Getenv(contract.EnvWork), Node: job.NodeName, Job: job.JobName, Pod: job.PodName, Text: tail.String()}
	// restore-vm may outlast its plan.
	if ctx.Err() != nil || log.Pod == "" || log.Work == string(contract.RestoreVM) {
		return
	}
	if outcome != nil {
		log.Text += "Error: " + outcome.Error() + "\n"
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	err := kube.Retry(func(error) bool { return ctx.Err() == nil }, func() error {
		return joblog.Store(ctx, job.Client, job.PodNamespace, plan.Owner(), log)
	})
	if err != nil {
		job.Log.WithError(err).Warn("This log will go with its pod")
	}
}

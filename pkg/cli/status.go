package cli

import (
	"context"
	"maps"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

const (
	pollInterval = 500 * time.Millisecond
	// requestLimit ends a request to a node that has gone down with the connection open.
	requestLimit = 20 * time.Second
	// refusalLimit outlasts the refusals of an API server that is still starting.
	refusalLimit = time.Minute

	outageNotice = "The API server is not answering, as happens while it is upgraded. Still trying."
)

func statusCommand(cluster connection) *cobra.Command {
	var (
		watch, full bool
		output      format
	)
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show how far an upgrade has got, and what it waits for",
		Long: `Show how far an upgrade has got, and what it waits for. NAME defaults to the plan
that is at work, or else the one that ended last.

With --watch it follows the plan to its end, through restarts of the API server.
On a terminal it redraws, and in a pipe it prints a line for each change. It then
exits 0 if the plan succeeded, and 1 if it failed or was deleted.`,
		RunE: cluster.run(func(ctx context.Context, s session, args []string) error {
			plan, err := s.findPlan(ctx, args)
			if err != nil {
				return err
			}
			if watch {
				return s.watch(ctx, plan, output)
			}
			summary, text := s.describePlan(ctx, plan)
			if !full {
				text = view(summary, time.Now(), len(summary.Nodes))
			}
			return output.print(s.OutOrStdout(), summary, text)
		}),
	}
	cluster.takesPlanName(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "follow the plan to its end")
	command.Flags().BoolVar(&full, "full", false, "shorten nothing, and give even the waits of normal progress their remedies")
	command.MarkFlagsMutuallyExclusive("watch", "full")
	output.addFlag(command)
	return command
}

// describePlan returns a plan's summary, and its full view.
func (s session) describePlan(ctx context.Context, plan *v1beta1.UpgradePlan) (progress.Summary, string) {
	manager := make(chan *progress.Manager, 1)
	go func() { manager <- s.findManager(ctx, plan) }()
	// Someone who may read only plans still gets the view, without the nodes' times.
	evidence, _ := s.evidence(ctx, plan)
	now := time.Now()
	summary := progress.Summarize(plan, evidence, now)
	summary.Manager = <-manager
	return summary, fullView(summary, now)
}

func (s session) evidence(ctx context.Context, plan *v1beta1.UpgradePlan) (evidence progress.Evidence, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	var reads errgroup.Group
	reads.Go(func() (err error) {
		evidence.Jobs, err = kube.Jobs.In(s.client, contract.HarvesterNamespace).List(ctx, childrenOf(plan))
		return err
	})
	reads.Go(func() (err error) {
		evidence.Nodes, err = kube.Nodes.In(s.client, "").List(ctx, metav1.ListOptions{LabelSelector: foreign.ManagedLabel + "=true"})
		return err
	})
	err := reads.Wait()
	return evidence, err
}

// watch shows a plan until it has finished, and returns a refusal unless it succeeded.
func (s session) watch(ctx context.Context, plan *v1beta1.UpgradePlan, output format) error {
	show := newDisplay(s.OutOrStdout(), s.ErrOrStderr(), output)
	var (
		evidence progress.Evidence
		// Jobs and Nodes are long lists, so they are read only when a node has moved, and once more
		// a little later, since a Job gets its start time after its node's state has changed.
		readFor   map[string]v1beta1.NodeUpgradeStatus
		readAgain = time.Now()
		manager   managerProbe
		stopped   []v1beta1.StoppedVM
	)
	last, err := s.poll(ctx, plan, func(plan *v1beta1.UpgradePlan, outage error) (bool, error) {
		const settling = 3 * time.Second
		moved := !maps.Equal(readFor, plan.Status.NodeUpgradeStatuses)
		due := !readAgain.IsZero() && !time.Now().Before(readAgain)
		if outage == nil && (moved || due) {
			fresh, err := s.evidence(ctx, plan)
			readFor, readAgain = plan.Status.NodeUpgradeStatuses, time.Time{}
			if moved || err != nil {
				readAgain = time.Now().Add(settling)
			}
			if err == nil {
				evidence = fresh
			}
		}
		now := time.Now()
		summary := progress.Summarize(plan, evidence, now)
		summary.Manager = manager.follow(ctx, s.client, plan, outage)
		stopped = plan.Status.StoppedVMs
		return upgradeplan.Finished(plan), show(frame{summary, plan.ResourceVersion, now, outage != nil})
	})
	switch {
	case err != nil:
		return err
	case last == nil:
		return refusal("plan " + plan.Name + " was deleted." + lastSeenOff(stopped))
	case last.Status.CurrentPhase != v1beta1.PhaseSucceeded:
		return refusal("plan " + plan.Name + " has failed" + prefixed(", and these VMs are still off: ", stoppedNames(stopped)))
	}
	return nil
}

// poll shows visit the plan again and again until visit is done, and returns nil if the plan goes
// first. While the cluster does not answer, visit gets the last plan that was read, and the error.
// Polling one object costs little, and has no stream to resume when an API server goes.
func (s session) poll(ctx context.Context, plan *v1beta1.UpgradePlan, visit func(*v1beta1.UpgradePlan, error) (bool, error)) (*v1beta1.UpgradePlan, error) {
	var refusedSince time.Time
	for {
		request, cancel := context.WithTimeout(ctx, requestLimit)
		fresh, outage := s.reread(request, plan)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case outage == nil && fresh == nil:
			return nil, nil
		case outage == nil:
			plan = fresh
		}
		switch refused := apierrors.IsUnauthorized(outage) || apierrors.IsForbidden(outage) || apierrors.IsNotFound(outage); {
		case !refused:
			refusedSince = time.Time{}
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) > refusalLimit:
			return nil, outage
		}
		if done, err := visit(plan, outage); done || err != nil {
			return plan, err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
}

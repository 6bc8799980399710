// Package suc stands in for Rancher's system-upgrade-controller, which runs a Job on each node that a Plan selects.
package suc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const complete = "Complete"

type controller struct {
	cluster *standin.Cluster
	limits  scenario.SUC
	plans   *standin.Store[plan]
	jobs    *standin.Store[batchv1.Job]
	nodes   *standin.Store[corev1.Node]
	// appliedAt is each Plan's resourceVersion when its Jobs were last applied. A Job
	// that has vanished comes back only when that version changes.
	appliedAt map[types.UID]string
	// reported holds the failed Jobs that their Plan has shown.
	reported map[types.UID]bool
}

// Register adds the stand-in's loop to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario) {
	c := &controller{cluster: cluster, limits: s.SUC, appliedAt: map[types.UID]string{}, reported: map[types.UID]bool{}}
	loop := cluster.NewLoop("system-upgrade-controller", c.sync)
	c.plans = standin.Watch[plan](loop, planKind)
	c.jobs = standin.WatchSome(loop, standin.Jobs, isOwnJob)
	c.nodes = standin.Watch[corev1.Node](loop, standin.Nodes)
}

func isOwnJob(job *batchv1.Job) bool {
	return job.Namespace == standin.CattleSystem && job.Labels[controllerLabel] == controllerName
}

func (c *controller) sync(ctx context.Context) error {
	plans := c.plans.Select(func(p *plan) bool { return p.Namespace == standin.CattleSystem })
	return errors.Join(
		standin.Each(c.jobs.Select(isOwnJob), func(job *batchv1.Job) error { return c.syncJob(ctx, job) }),
		standin.Each(plans, func(p *plan) error { return c.syncPlan(ctx, p) }),
	)
}

func (c *controller) syncJob(ctx context.Context, job *batchv1.Job) error {
	p, node := c.plans.Get(job.Namespace, job.Labels[planLabel]), c.nodes.Get("", job.Labels[nodeLabel])
	if p == nil || node == nil || job.Labels[versionLabel] != p.Status.LatestVersion {
		return c.jobs.Delete(ctx, job)
	}
	switch hash := job.Labels[p.doneLabel()]; {
	case ending(job, batchv1.JobFailed) != nil:
		return nil
	case ending(job, batchv1.JobComplete) != nil:
		if hash != p.Status.LatestHash || node.Labels[p.doneLabel()] == hash {
			return nil
		}
		_, err := c.nodes.Update(ctx, node, func(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, p.doneLabel(), hash) })
		return err
	// The list holds hostname labels, so the Job of a node whose label is not its name never stays.
	case !slices.Contains(p.Status.Applying, node.Name):
		return c.jobs.Delete(ctx, job)
	}
	return nil
}

func (c *controller) syncPlan(ctx context.Context, p *plan) error {
	p, err := c.resolve(ctx, p)
	if err != nil || !p.Status.Conditions.IsTrue("Validated") || !p.Status.Conditions.IsTrue("LatestResolved") {
		return err
	}
	selected, err := c.selectNodes(p)
	if err != nil {
		return err
	}
	var applying []string
	var failed *batchv1.Job
	for _, node := range selected {
		applying = append(applying, hostname(node))
		if job := c.jobs.Get(p.Namespace, jobName(p, node)); job != nil && ending(job, batchv1.JobFailed) != nil && !c.reported[job.UID] {
			failed = job
		}
	}
	if err := c.apply(ctx, p, selected); err != nil {
		return err
	}
	if p, err = c.report(ctx, p, applying, failed); err != nil {
		return err
	}
	return c.apply(ctx, p, selected)
}

// apply does what wrangler's apply does, once for each version of the Plan. Of nodes whose Jobs have
// one name the last wins, and a Job whose pod template differs is replaced, running or not.
func (c *controller) apply(ctx context.Context, p *plan, selected []*corev1.Node) error {
	if c.appliedAt[p.UID] == p.ResourceVersion {
		return nil
	}
	wanted := map[string]*batchv1.Job{}
	for _, node := range selected {
		wanted[jobName(p, node)] = newJob(p, node, c.limits)
	}
	err := standin.Each(slices.Sorted(maps.Keys(wanted)), func(name string) (err error) {
		job := c.jobs.Get(p.Namespace, name)
		if job != nil && job.Annotations[appliedAnnotation] == wanted[name].Annotations[appliedAnnotation] {
			_, err = c.jobs.Update(ctx, job, func(job *batchv1.Job) { job.Spec.Parallelism = wanted[name].Spec.Parallelism })
			return err
		}
		if job != nil {
			if err := c.jobs.Delete(ctx, job); err != nil {
				return err
			}
		}
		_, err = c.jobs.Create(ctx, wanted[name])
		return err
	})
	if err == nil {
		c.appliedAt[p.UID] = p.ResourceVersion
	}
	return err
}

func (c *controller) resolve(ctx context.Context, p *plan) (*plan, error) {
	hash, err := p.hash()
	invalid := errors.Join(p.Spec.validate(), err)
	return c.plans.UpdateStatus(ctx, p, func(p *plan) {
		conditions := &p.Status.Conditions
		if invalid != nil {
			conditions.Set("Validated", false, "Error", invalid.Error())
			return
		}
		conditions.Set("Validated", true, "PlanIsValid", "")
		if p.Spec.Version == "" {
			conditions.Set("LatestResolved", false, "Error", "cannot resolve plan, missing channel and version")
			return
		}
		conditions.Set("LatestResolved", true, "Version", "")
		if p.Status.LatestHash != hash {
			conditions.Set(complete, false, "Resolved", "")
		}
		p.Status.LatestVersion, p.Status.LatestHash = p.version(), hash
	})
}

// selectNodes returns the nodes that hold a slot, by name. Readiness and cordons play no part.
func (c *controller) selectNodes(p *plan) ([]*corev1.Node, error) {
	selector, err := metav1.LabelSelectorAsSelector(p.Spec.NodeSelector)
	if err != nil {
		return nil, err
	}
	nodes := c.nodes.Select(func(node *corev1.Node) bool {
		done := node.Labels[p.doneLabel()]
		return hostname(node) != "" && selector.Matches(labels.Set(node.Labels)) && done != p.Status.LatestHash && done != "disabled"
	})
	rank := map[*corev1.Node]string{}
	for _, node := range nodes {
		// Nodes that are applying keep the empty rank, and with it their slots.
		if !slices.Contains(p.Status.Applying, hostname(node)) {
			rank[node] = standin.Digest(node.UID, p.UID, p.Status.LatestHash)
		}
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(rank[a], rank[b]) })
	nodes = nodes[:min(len(nodes), max(p.Spec.Concurrency, 0))]
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, nil
}

// report shows a failed Job once: the next change to the nodes that are applying hides it again.
func (c *controller) report(ctx context.Context, p *plan, applying []string, failed *batchv1.Job) (*plan, error) {
	var failure string
	if failed != nil {
		condition := ending(failed, batchv1.JobFailed)
		failure = fmt.Sprintf("Job %s/%s failed on Node %s: %s: %s", failed.Namespace, failed.Name, failed.Labels[nodeLabel], condition.Reason, condition.Message)
	}
	p, err := c.plans.UpdateStatus(ctx, p, func(p *plan) {
		conditions := &p.Status.Conditions
		switch {
		case len(applying) == 0:
			conditions.Set(complete, true, complete, "")
		case failed != nil:
			conditions.Set(complete, false, "JobFailed", failure)
		case !slices.Equal(applying, p.Status.Applying) || conditions.Get(complete).Reason != "JobFailed":
			conditions.Set(complete, false, "SyncJob", "")
		}
		p.Status.Applying = applying
	})
	if err != nil || failed == nil {
		return p, err
	}
	c.reported[failed.UID] = true
	return p, c.cluster.Warn(ctx, controllerName, planKind, p, "JobFailed", failure)
}

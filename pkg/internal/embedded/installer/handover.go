package installer

import (
	"context"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/embedded/watchloop"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

const restoreJobs = contract.JobTypeLabel + "=" + string(contract.RestoreVM)

// endOfUpgrade is what upgradeIsOver reads.
var endOfUpgrade = []kube.Source{
	watchloop.Plans, watchloop.Record, kube.WatchAll(kube.Jobs, contract.HarvesterNamespace, restoreJobs),
}

// RunEmbedded runs an embedded manager's controllers until ctx ends, except while a dedicated
// manager is in place. They must release the Lease before they return.
func (in *Installer) RunEmbedded(ctx context.Context, controllers func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	embedded := task{group: group, lifetime: ctx, run: func(ctx context.Context) error {
		// A dedicated manager may have removed what was provided before it.
		in.mutex.Lock()
		clear(in.provided)
		in.mutex.Unlock()
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return controllers(ctx) })
		group.Go(func() error {
			return watchloop.Loop{Name: "installer", Sources: endOfUpgrade, Pass: in.removeIfOver}.Run(ctx, in.client)
		})
		return group.Wait()
	}}
	loop := watchloop.Loop{
		Name:    "watch for a dedicated manager",
		Sources: []kube.Source{kube.WatchOne(kube.Deployments, contract.HarvesterNamespace, deploymentName)},
		Pass: func(ctx context.Context) error {
			deployment, err := kube.Deployments.In(in.client, contract.HarvesterNamespace).Find(ctx, deploymentName)
			switch {
			case err != nil:
			case !inPlace(deployment):
				embedded.start()
			case embedded.stop():
				logrus.Info("The embedded upgrade manager stands aside for Deployment ", deploymentName)
			}
			return err
		},
	}
	group.Go(func() error { return loop.Run(ctx, in.client) })
	return group.Wait()
}

// inPlace reports whether a dedicated manager has come up, even if a drain has since evicted it.
// Until then the embedded one must lead: nobody else could say what is wrong, or abort the plan.
func inPlace(deployment *appsv1.Deployment) bool {
	if deployment == nil || deployment.DeletionTimestamp != nil || ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
		return false
	}
	return deployment.Status.AvailableReplicas > 0 || slices.ContainsFunc(deployment.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Reason == "NewReplicaSetAvailable"
	})
}

func (in *Installer) removeIfOver(ctx context.Context) error {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	roles := kube.ClusterRoles.In(in.client, "")
	role, err := roles.Find(ctx, ownerName)
	if role == nil {
		return err
	}
	if over, err := upgradeIsOver(ctx, in.client); !over {
		return err
	}
	clear(in.provided)
	return roles.Delete(ctx, role.Name, role.UID)
}

// RunDedicated runs a dedicated manager's controllers until the upgrade is over, and then removes
// the manager. It returns when ctx ends, as it will once the pod is deleted.
func RunDedicated(ctx context.Context, config *rest.Config, pod string, controllers func(context.Context) error) error {
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	watching, retire := context.WithCancel(ctx)
	defer retire()
	dedicated := task{group: group, lifetime: ctx, run: controllers}
	loop := watchloop.Loop{Name: "watch for the end of the upgrade", Sources: endOfUpgrade, Pass: func(ctx context.Context) error {
		over, err := upgradeIsOver(ctx, client)
		if over && dedicated.stop() {
			select {
			case <-ctx.Done():
			case <-time.After(removalDelay(ctx, client, pod)):
			}
			over, err = upgradeIsOver(ctx, client)
		}
		switch {
		case err != nil:
		case !over:
			dedicated.start()
		default:
			if err = kube.ClusterRoles.In(client, "").Delete(ctx, ownerName, ""); err == nil {
				logrus.Info("The upgrade is over, and the dedicated manager has removed itself")
				retire()
			}
		}
		return err
	}}
	group.Go(func() error { return loop.Run(watching, client) })
	group.Go(func() error { <-ctx.Done(); return nil })
	return group.Wait()
}

// removalDelay is how long a replica that has stopped waits before it removes the manager. The removal
// takes the rights of all of them away, so the first by name does it, once the others have stopped
// too. They step in only if it has failed to.
func removalDelay(ctx context.Context, client *kube.Client, own string) time.Duration {
	const asFirst, asSpare = 2 * time.Second, time.Minute
	// If the pods cannot be listed, every replica tries, and all but one are refused.
	replicas, _ := kube.Pods.In(client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{LabelSelector: contract.ManagerSelector})
	if slices.ContainsFunc(replicas, func(pod *corev1.Pod) bool {
		return pod.Name < own && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
	}) {
		return asSpare
	}
	return asFirst
}

// upgradeIsOver reports whether nothing needs a manager or a Job's account any more. A failed
// upgrade that can be resumed has its record, and so is not over.
func upgradeIsOver(ctx context.Context, client *kube.Client) (bool, error) {
	if stored, err := kube.ConfigMaps.In(client, contract.HarvesterNamespace).Find(ctx, record.Name); err != nil || stored != nil {
		return false, err
	}
	plans, err := kube.UpgradePlans.In(client, "").List(ctx, metav1.ListOptions{})
	if err != nil || slices.ContainsFunc(plans, func(plan *v1beta1.UpgradePlan) bool {
		return !upgradeplan.Finished(plan) || slices.Contains(plan.Finalizers, contract.Finalizer)
	}) {
		return false, err
	}
	// These alone may outlast their plan.
	restoring, err := kube.Jobs.In(client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{LabelSelector: restoreJobs})
	return err == nil && !slices.ContainsFunc(restoring, func(job *batchv1.Job) bool { return jobs.StatusOf(job) == jobs.Active }), err
}

// task is work that one goroutine starts and stops as often as it likes.
type task struct {
	group    *errgroup.Group
	lifetime context.Context
	run      func(context.Context) error
	halt     func()
}

func (t *task) start() {
	if t.halt != nil {
		return
	}
	ctx, cancel := context.WithCancel(t.lifetime)
	ended := make(chan struct{})
	t.halt = func() { cancel(); <-ended }
	t.group.Go(func() error {
		defer close(ended)
		return t.run(ctx)
	})
}

// stop waits for the work to end, and reports whether it was running.
func (t *task) stop() bool {
	if t.halt == nil {
		return false
	}
	t.halt()
	t.halt = nil
	return true
}

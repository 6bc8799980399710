package clusterupgrade

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// awaited is a wait for one object.
type awaited[T any] struct {
	kind            kube.Kind[T]
	namespace, name string
	reason, remedy  string
	// limit, if set, is how long to wait before warning and going on.
	limit time.Duration
	// hopeless, if set, gives the finding for an object that will never get there. It holds beforehand too.
	hopeless func(*T) error
}

// until waits for the object to exist and for problem to have nothing to say of it.
func (a awaited[T]) until(ctx context.Context, job *step.Job, problem func(*T) string) error {
	return job.Wait(ctx, step.Wait{
		On:    []kube.Source{kube.WatchOne(a.kind, a.namespace, a.name)},
		Limit: a.limit,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			object, err := a.kind.In(job.Client, a.namespace).Find(ctx, a.name)
			switch {
			case err != nil:
				return nil, fmt.Errorf("read %s: %w", a.kind.Ref(a.namespace, a.name), err)
			case object == nil:
				return a.blockers("it does not exist"), nil
			case a.hopeless != nil && a.hopeless(object) != nil:
				return nil, a.hopeless(object)
			}
			return a.blockers(problem(object)), nil
		},
	})
}

func (a awaited[T]) blockers(problem string) []v1beta1.Blocker {
	if problem == "" {
		return nil
	}
	return []v1beta1.Blocker{{Reason: a.reason, Object: a.kind.Ref(a.namespace, a.name), Message: problem, Remedy: a.remedy}}
}

func deployment(namespace, name string) awaited[appsv1.Deployment] {
	return awaited[appsv1.Deployment]{
		kind: kube.Deployments, namespace: namespace, name: name, reason: reasons.RolloutPending,
		remedy: fmt.Sprintf("look at its pods: kubectl -n %s describe deployment %s", namespace, name),
		hopeless: func(d *appsv1.Deployment) error {
			if !d.Spec.Paused {
				return nil
			}
			return step.Finding{
				Object:  kube.Deployments.Ref(namespace, name),
				Message: "the rollout of Deployment " + name + " is paused, so it would never get its new version",
				Remedy:  fmt.Sprintf("kubectl -n %s rollout resume deployment %s", namespace, name),
			}
		},
	}
}

func rollout(namespace, name string) step.Step {
	return step.Step{Name: "wait-for-" + name, Run: func(ctx context.Context, job *step.Job) error {
		return deployment(namespace, name).until(ctx, job, rolloutProblem)
	}}
}

func rolloutProblem(d *appsv1.Deployment) string {
	wanted, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	switch {
	case d.DeletionTimestamp != nil:
		return "it is being deleted"
	case status.ObservedGeneration < d.Generation:
		return "its rollout has not begun"
	case status.UpdatedReplicas >= wanted && status.Replicas == status.UpdatedReplicas && status.AvailableReplicas >= status.UpdatedReplicas:
		return ""
	}
	problem := fmt.Sprintf("of %d pods wanted, %d are new, %d old and %d available",
		wanted, status.UpdatedReplicas, status.Replicas-status.UpdatedReplicas, status.AvailableReplicas)
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			problem = withDetail(problem, condition.Message)
		}
	}
	return problem
}

// required makes the lack of an object that nobody will make an error that is not retried.
func required(object v1beta1.ObjectReference, err error) error {
	switch {
	case err == nil:
		return nil
	case kube.IsGone(err):
		return step.Missing(object)
	}
	return fmt.Errorf("%s: %w", object, err)
}

func withDetail(problem, detail string) string {
	if detail == "" {
		return problem
	}
	return problem + ": " + detail
}

package kubevirt

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// syncVM takes one step towards what the run strategy and the first request ask for.
func (c *controller) syncVM(ctx context.Context, vm *virtualMachine) error {
	vm, err := c.vms.Update(ctx, vm, storeStrategy)
	if err != nil {
		return err
	}
	i := c.instances.Get(vm.Namespace, vm.Name)
	switch strategy := vm.Spec.RunStrategy; {
	case i != nil && !metav1.IsControlledBy(i, vm):
		i = nil // an earlier VM's, which the garbage collector takes
	case i == nil && strategy == halted && vm.requested(start):
		_, err := c.vms.Update(ctx, vm, func(vm *virtualMachine) { vm.Spec.RunStrategy = always })
		return err
	case i == nil && vm.wantsInstance():
		i, err = c.instances.Create(ctx, newInstance(vm))
	case i == nil:
	case strategy == rerunOnFailure && i.Status.Phase == failed && !slices.Contains(vm.Status.StateChangeRequests, stateChange{Action: start}):
		return request(ctx, c.vms, vm, append(slices.Clip(vm.Status.StateChangeRequests), stateChange{Action: start})...)
	case strategy == halted || vm.requestsStopOf(i) || i.ended() && strategy != manual:
		i, err = c.shutDown(ctx, i)
	}
	if err != nil {
		return err
	}
	_, err = c.vms.UpdateStatus(ctx, vm, func(vm *virtualMachine) { c.reflect(vm, i) })
	return err
}

// wantsInstance is asked of a VM that has none. RerunOnFailure starts one unasked only when it is a new strategy.
func (vm *virtualMachine) wantsInstance() bool {
	strategy := vm.Spec.RunStrategy
	return vm.DeletionTimestamp == nil &&
		(strategy == always || vm.requested(start) || strategy == rerunOnFailure && vm.Status.RunStrategy != strategy)
}

// shutDown returns what is left of the instance, which outlasts its pods.
func (c *controller) shutDown(ctx context.Context, i *instance) (*instance, error) {
	switch {
	case !i.ended():
		return c.end(ctx, i, succeeded)
	case len(c.pods.Select(func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, i) })) > 0:
		return i, nil
	}
	return nil, c.instances.Delete(ctx, i)
}

// reflect makes a VM's status say what has become of its instance, and drops a request that is met.
func (c *controller) reflect(vm *virtualMachine, i *instance) {
	status := &vm.Status
	if i != nil || status.RunStrategy != "" {
		status.RunStrategy = vm.Spec.RunStrategy
	}
	if vm.requested(stop) && !vm.requestsStopOf(i) || vm.requested(start) && i != nil && !i.ended() {
		status.StateChangeRequests = status.StateChangeRequests[1:]
	}
	switch {
	case i == nil:
		setReady(&status.Conditions, false, "VMINotExists", "VMI does not exist")
	case i.Status.Conditions.Get(ready).Type == "":
		setReady(&status.Conditions, false, "VMIConditionMissing", "VMI is missing the Ready condition")
	default:
		status.Conditions = slices.Clone(i.Status.Conditions)
	}
	status.Created, status.Ready, status.PrintableStatus = i != nil, status.Conditions.IsTrue(ready), c.printableStatus(i)
}

// setReady moves the transition time with the reason too, as KubeVirt does.
func setReady(conditions *standin.Conditions, holds bool, reason, message string) {
	changed := conditions.Get(ready).Reason != reason
	conditions.Set(ready, holds, reason, message)
	for at := range *conditions {
		if condition := &(*conditions)[at]; changed && condition.Type == ready {
			condition.LastTransitionTime = standin.Timestamp(time.Now())
		}
	}
}

func newInstance(vm *virtualMachine) *instance {
	return &instance{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       vm.Namespace,
			Name:            vm.Name,
			Labels:          maps.Clone(vm.Spec.Template.Metadata.Labels),
			OwnerReferences: vmKind.Owner(vm),
		},
		Spec: vm.Spec.Template.Spec,
	}
}

func (c *controller) printableStatus(i *instance) string {
	switch {
	case i == nil || i.ended():
		return "Stopped"
	case i.Status.Conditions.Get(podScheduled).Reason == corev1.PodReasonUnschedulable:
		return "ErrorUnschedulable"
	case i.Status.Phase != running:
		return "Starting"
	case len(c.migrations.Select(func(m *migration) bool { return m.Status.Phase == running && m.of(i) })) > 0:
		return "Migrating"
	case i.Status.Conditions.IsTrue(paused):
		return paused
	}
	return running
}

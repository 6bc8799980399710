package kubevirt

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// syncVM takes one step towards what the run strategy and the pending request ask for.
func (c *controller) syncVM(ctx context.Context, vm *virtualMachine) error {
	i, strategy := c.instances.Get(vm.Namespace, vm.Name), vm.Spec.RunStrategy
	switch {
	case i == nil:
		newStrategy := strategy != vm.Status.RunStrategy
		if !vm.requested(stop) && (strategy == always || vm.requested(start) || strategy == rerunOnFailure && newStrategy) {
			var err error
			if i, err = c.instances.Create(ctx, newInstance(vm)); err != nil {
				return err
			}
		}
	case vm.requested(stop) || strategy == halted:
		return c.shutDown(ctx, i)
	case i.ended() && (strategy == always || vm.requested(start)):
		return c.instances.Delete(ctx, i)
	case i.Status.Phase == failed && strategy == rerunOnFailure:
		return request(ctx, c.vms, vm, start)
	}
	_, err := c.vms.UpdateStatus(ctx, vm, func(vm *virtualMachine) {
		vm.Status.RunStrategy, vm.Status.StateChangeRequests = strategy, nil
		vm.Status.Created, vm.Status.PrintableStatus = i != nil, printableStatus(i)
		vm.Status.Ready = vm.Status.PrintableStatus == running
	})
	return err
}

func (c *controller) shutDown(ctx context.Context, i *instance) error {
	if i.ended() {
		return c.instances.Delete(ctx, i)
	}
	return c.end(ctx, i, succeeded)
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

func printableStatus(i *instance) string {
	switch {
	case i == nil || i.ended():
		return "Stopped"
	case i.Status.Phase == scheduling:
		return "ErrorUnschedulable"
	case i.Status.Phase != running:
		return "Starting"
	case i.Status.Conditions.IsTrue("Paused"):
		return "Paused"
	}
	return running
}

package operator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// vmGap is how long the owner leaves a VM alone after doing something to it.
const vmGap = 3 * time.Second

// Run strategies.
const (
	always = "Always"
	manual = "Manual"
	halted = "Halted"
)

// wish is the state that a VM's owner last asked for.
type wish string

const (
	on  wish = "running"
	off wish = "off"
	// either follows a request of which nobody can tell whether it counted.
	either wish = "running or off"
)

type ownedVM struct {
	types.NamespacedName
	// original is the VM as it was before the upgrade.
	original *machine
	wish     wish
	touched  time.Time
}

func (o *Operator) adoptVMs(ctx context.Context) error {
	v := &view{}
	if err := o.lookAtVMs(ctx, v); err != nil {
		return err
	}
	for name, m := range v.machines {
		vm := &ownedVM{NamespacedName: name, original: m, wish: off}
		if v.instances[name].exists() {
			vm.wish = on
		}
		o.vms = append(o.vms, vm)
	}
	slices.SortFunc(o.vms, func(a, b *ownedVM) int { return cmp.Compare(a.String(), b.String()) })
	return nil
}

func (o *Operator) vmChoices(v *view, dice *rand.Rand) []choice {
	var starts, stops, halts, pauses, unpauses, deletions, creations []act
	for _, vm := range o.vms {
		m, i := v.machines[vm.NamespacedName], v.instances[vm.NamespacedName]
		switch {
		case time.Since(vm.touched) < vmGap:
			continue
		case m == nil && i == nil:
			creations = append(creations, o.create(vm, dice))
			continue
		case m == nil || m.DeletionTimestamp != nil || len(m.Status.StateChangeRequests) > 0:
			continue
		case i.paused():
			unpauses = append(unpauses, o.setPaused(vm, "unpause"))
		case i.runs() && m.strategy() != halted:
			stops, pauses = append(stops, o.stop(vm, v)), append(pauses, o.setPaused(vm, "pause"))
		case i == nil && m.strategy() != always:
			starts = append(starts, o.start(vm, m))
		}
		if m.strategy() != halted {
			halts = append(halts, o.halt(vm, v))
		}
		deletions = append(deletions, o.delete(vm))
	}
	return []choice{
		{weight: 5, cost: 1, acts: starts},
		{weight: 3, cost: 1, acts: stops},
		{weight: 2, cost: 1, acts: halts},
		{weight: 2, cost: 1, acts: pauses},
		{weight: 6, cost: 1, acts: unpauses},
		{weight: 2, cost: 1, acts: deletions},
		{weight: 30, cost: 0, acts: creations},
	}
}

func (o *Operator) vmChores(v *view, dice *rand.Rand) (chores []act) {
	for _, vm := range o.vms {
		switch m, i := v.machines[vm.NamespacedName], v.instances[vm.NamespacedName]; {
		case m == nil && i == nil:
			chores = append(chores, o.create(vm, dice))
		case m == nil || m.DeletionTimestamp != nil:
			chores = append(chores, act{"wait for VM " + vm.String() + " to go", func(context.Context) error { return nil }})
		case i.paused():
			chores = append(chores, o.setPaused(vm, "unpause"))
		}
	}
	return chores
}

func (vm *ownedVM) act(verb string, do func(context.Context) error) act {
	return act{fmt.Sprintf("%s VM %s", verb, vm), func(ctx context.Context) error {
		defer func() { vm.touched = time.Now() }()
		return do(ctx)
	}}
}

// asked notes what came of a request for a state, and passes its error on.
func (vm *ownedVM) asked(state wish, err error) error {
	switch {
	case err == nil:
		vm.wish = state
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
	case vm.wish != state:
		// The API server went away, before or after it stored the request.
		vm.wish = either
	}
	return err
}

// virtctl makes the request that virtctl makes.
func (o *Operator) virtctl(ctx context.Context, resource string, vm *ownedVM, verb string) error {
	return o.opts.Client.Discovery().RESTClient().Put().AbsPath("/apis/subresources.kubevirt.io/v1").
		Namespace(vm.Namespace).Resource(resource).Name(vm.Name).SubResource(verb).
		SetHeader("Content-Type", "application/json").Body([]byte("{}")).Do(ctx).Error()
}

func (o *Operator) start(vm *ownedVM, seen *machine) act {
	return vm.act("start", func(ctx context.Context) error {
		// Harvester answers the first start of such a VM only by making it Manual again.
		if seen.strategy() == halted && seen.Annotations["harvesterhci.io/vmRunStrategy"] == manual {
			if err := o.virtctl(ctx, machines.Resource, vm, "start"); err != nil {
				return err
			}
		}
		return vm.asked(on, o.virtctl(ctx, machines.Resource, vm, "start"))
	})
}

func (o *Operator) stop(vm *ownedVM, v *view) act {
	return vm.act("stop", func(ctx context.Context) error {
		err := vm.asked(off, o.virtctl(ctx, machines.Resource, vm, "stop"))
		if err == nil {
			o.allowForCrossing(ctx, vm, v)
		}
		return err
	})
}

// halt is the Stop of Harvester's dashboard.
func (o *Operator) halt(vm *ownedVM, v *view) act {
	seen := v.machines[vm.NamespacedName]
	return vm.act("halt", func(ctx context.Context) error {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"runStrategy":%q}}`, seen.ResourceVersion, halted)
		_, err := o.opts.Dynamic.Resource(machines).Namespace(vm.Namespace).Patch(ctx, vm.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		// The upgrade's own stop halts no other kind of VM.
		if vm.asked(off, err) == nil && seen.strategy() == always {
			o.allowForCrossing(ctx, vm, v)
		}
		return err
	})
}

// allowForCrossing accepts either state if the upgrade had recorded the same instance, to stop it
// too. The owner's stop then leaves no trace by which the upgrade could tell it from its own.
func (o *Operator) allowForCrossing(ctx context.Context, vm *ownedVM, v *view) {
	if i := v.instances[vm.NamespacedName]; i != nil && v.plan.stoppedSince(vm.NamespacedName).Before(&i.CreationTimestamp) {
		return
	}
	if r, err := o.readRecord(ctx); err != nil || r.lists(vm.NamespacedName) {
		o.opts.Logf("has crossed with the upgrade's stop of VM %s, and accepts either state", vm)
		vm.wish = either
	}
}

func (o *Operator) setPaused(vm *ownedVM, verb string) act {
	return vm.act(verb, func(ctx context.Context) error { return o.virtctl(ctx, instances.Resource, vm, verb) })
}

func (o *Operator) delete(vm *ownedVM) act {
	return vm.act("delete", func(ctx context.Context) error {
		return o.opts.Dynamic.Resource(machines).Namespace(vm.Namespace).Delete(ctx, vm.Name, metav1.DeleteOptions{})
	})
}

// create makes a deleted VM again, half of the time switched off.
func (o *Operator) create(vm *ownedVM, dice *rand.Rand) act {
	spec, state := maps.Clone(vm.original.Spec), on
	switch strategy := vm.original.strategy(); {
	case strategy == manual:
		state = off
	case strategy == halted || dice.IntN(2) == 0:
		spec["runStrategy"], state = halted, off
	}
	return vm.act(fmt.Sprintf("create, as %s,", spec["runStrategy"]), func(ctx context.Context) error {
		object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		object.SetGroupVersionKind(machines.GroupVersion().WithKind("VirtualMachine"))
		object.SetName(vm.Name)
		object.SetLabels(vm.original.Labels)
		object.SetAnnotations(vm.original.Annotations)
		vm.wish = state
		_, err := o.opts.Dynamic.Resource(machines).Namespace(vm.Namespace).Create(ctx, object, metav1.CreateOptions{})
		return err
	})
}

package sandbox

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/dashboard"
)

var (
	plans    = schema.GroupVersionResource{Group: "management.harvesterhci.io", Version: "v1beta1", Resource: "upgradeplans"}
	versions = schema.GroupVersionResource{Group: "harvesterhci.io", Version: "v1beta1", Resource: "versions"}
)

func newObject(resource schema.GroupVersionResource, kind, name string, spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	object.SetName(name)
	return object
}

// Version is the Version whose ISO the sandbox serves. It is not in the cluster until someone creates it.
func (s *Sandbox) Version() *unstructured.Unstructured {
	version := newObject(versions, "Version", s.opts.Scenario.Release.Harvester, map[string]any{"isoURL": s.isoURL, "isoChecksum": s.iso.Checksum})
	version.SetNamespace(managerNamespace)
	return version
}

func (s *Sandbox) createVersion(ctx context.Context) error {
	_, err := s.dynamic.Resource(versions).Namespace(managerNamespace).Create(ctx, s.Version(), metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the Version: %w", err)
	}
	return nil
}

// CreatePlan creates the Version, unless it exists, and a plan for it with the scenario's spec.
func (s *Sandbox) CreatePlan(ctx context.Context, name string) error {
	if err := s.createVersion(ctx); err != nil {
		return err
	}
	return s.submitPlan(ctx, name)
}

func (s *Sandbox) hasPlanSpec() bool {
	overrides := s.opts.Scenario.Plan
	return len(overrides) > 0 && string(overrides) != "null"
}

// HasButton reports whether the dashboard can start the scenario's upgrade: the manager is
// embedded, and the plan has nothing that the dialog lacks.
func (s *Sandbox) HasButton() bool {
	return s.opts.Scenario.Manager.Embedded && !s.hasPlanSpec() && len(s.opts.Scenario.PlanAnnotations) == 0
}

// PressUpgrade submits the dashboard's dialog as it opens, with logging on, and waits for the plan of that name.
func (s *Sandbox) PressUpgrade(ctx context.Context, name string) error {
	if err := s.createVersion(ctx); err != nil {
		return err
	}
	upgrade := newObject(builtInUpgrades, "Upgrade", name, map[string]any{"version": s.Version().GetName(), "logEnabled": true})
	if _, err := s.dynamic.Resource(builtInUpgrades).Namespace(managerNamespace).Create(ctx, upgrade, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create the Upgrade: %w", err)
	}
	return wait.PollUntilContextCancel(ctx, pollPeriod, false, func(ctx context.Context) (bool, error) {
		// Errors pass, and the pop-up comes first: a plan that has failed has more to say than it.
		view, _ := dashboard.Dashboard{Client: s.dynamic}.Look(ctx)
		if _, err := s.dynamic.Resource(plans).Get(ctx, name, metav1.GetOptions{}); err == nil {
			return true, nil
		}
		if view.Upgrade == name && view.Error != "" {
			return false, fmt.Errorf("the Upgrade was refused: %s", view.Error)
		}
		return false, nil
	})
}

func (s *Sandbox) newPlan(name string) (*unstructured.Unstructured, error) {
	spec := map[string]any{"version": s.Version().GetName()}
	if s.hasPlanSpec() {
		if err := json.Unmarshal(s.opts.Scenario.Plan, &spec); err != nil {
			return nil, fmt.Errorf("read the scenario's plan: %w", err)
		}
	}
	plan := newObject(plans, "UpgradePlan", name, spec)
	plan.SetAnnotations(s.opts.Scenario.PlanAnnotations)
	return plan, nil
}

func (s *Sandbox) submitPlan(ctx context.Context, name string, dryRun ...string) error {
	plan, err := s.newPlan(name)
	if err != nil {
		return err
	}
	_, err = s.dynamic.Resource(plans).Create(ctx, plan, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return fmt.Errorf("create the plan: %w", err)
	}
	return nil
}

// WatchPlans delivers each new state of each plan until ctx ends.
func (s *Sandbox) WatchPlans(ctx context.Context) (<-chan *unstructured.Unstructured, error) {
	changes := make(chan *unstructured.Unstructured)
	deliver := func(object any) {
		select {
		case changes <- object.(*unstructured.Unstructured):
		case <-ctx.Done():
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(s.dynamic, plans, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: deliver, UpdateFunc: func(_, object any) { deliver(object) },
	}); err != nil {
		return nil, err
	}
	go informer.Run(ctx.Done())
	return changes, nil
}

// newestPhase is the phase of the plan that was created last, or "" if there is none.
func (s *Sandbox) newestPhase(ctx context.Context) (phase string, err error) {
	list, err := s.dynamic.Resource(plans).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var newest metav1.Time
	for _, plan := range list.Items {
		if created := plan.GetCreationTimestamp(); !created.Before(&newest) {
			newest = created
			phase, _, _ = unstructured.NestedString(plan.Object, "status", "currentPhase")
		}
	}
	return phase, nil
}

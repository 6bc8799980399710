package webhook

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// collectors delete an object only after its owner or namespace has gone, and never give up.
var collectors = []string{
	"system:serviceaccount:kube-system:generic-garbage-collector",
	"system:serviceaccount:kube-system:namespace-controller",
	"system:kube-controller-manager",
}

// guarded is as much of an object as any guard reads.
type guarded struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Enabled bool `json:"enabled"`
	} `json:"spec"`
}

// change is a request about another kind, made while an upgrade is under way.
type change struct {
	operation admissionv1.Operation
	// object is the one that would be created, or else the one that exists.
	object, updated *guarded
	record          *record.Record
}

// A guardRule says why a change would harm the upgrade, or nothing.
type guardRule func(context.Context, *kube.Client, change) (harm string, err error)

var guardRules = map[schema.GroupResource]guardRule{
	foreign.Upgrades.GVR().GroupResource():  guardBuiltInUpgrade,
	foreign.Addons.GVR().GroupResource():    guardAddon,
	foreign.Images.GVR().GroupResource():    guardISO,
	kube.VolumeClaims.GVR().GroupResource(): guardISO,
	kube.Deployments.GVR().GroupResource():  guardRepo,
	kube.Services.GVR().GroupResource():     guardRepo,
	kube.Nodes.GVR().GroupResource():        guardNodeJoin,
}

// guard fails open: when it cannot tell whether a change does harm, it admits it with a warning.
func (v *Validator) guard(ctx context.Context, resource schema.GroupResource, request *admissionv1.AdmissionRequest) ([]string, error) {
	rule, user := guardRules[resource], request.UserInfo.Username
	elsewhere := request.Namespace != "" && request.Namespace != contract.HarvesterNamespace
	if rule == nil || elsewhere || user == v.managerUser || slices.Contains(collectors, user) {
		return nil, nil
	}
	unguarded := func(cause error) ([]string, error) {
		return []string{"could not check whether this harms a running upgrade: " + cause.Error()}, nil
	}
	before, after, err := decodeBoth[guarded](request)
	if err != nil {
		return unguarded(err)
	}
	c := change{operation: request.Operation, object: before, updated: after}
	if c.operation == admissionv1.Create {
		c.object = after
	}
	if c.record, err = v.records.Load(ctx); err != nil {
		return unguarded(err)
	}
	if c.record == nil || c.object.DeletionTimestamp != nil {
		return nil, nil
	}
	harm, err := rule(ctx, v.client, c)
	switch {
	case err != nil:
		return unguarded(err)
	case harm == "":
		return nil, nil
	}
	return nil, apierrors.NewForbidden(resource, c.object.Name, fmt.Errorf("the upgrade of UpgradePlan %q is unfinished, and %s", c.record.Plan.Name, harm))
}

func guardBuiltInUpgrade(_ context.Context, _ *kube.Client, c change) (string, error) {
	switch {
	case foreign.MirrorsPlan(c.object), c.operation == admissionv1.Create && c.record.ConvertsUpgrades():
		return "", nil
	case c.operation == admissionv1.Create:
		return "a built-in Upgrade must not run beside it", nil
	case c.operation == admissionv1.Delete:
		return "Harvester's cleanup of a built-in Upgrade would remove the drain hooks that it relies on", nil
	}
	return "", nil
}

func guardAddon(_ context.Context, _ *kube.Client, c change) (string, error) {
	// A deletion has no updated object, which reads as disabled.
	if c.object.Name == contract.ManagerName && c.object.Spec.Enabled && !c.updated.Spec.Enabled {
		return "it would halt without this add-on", nil
	}
	return "", nil
}

func guardISO(ctx context.Context, client *kube.Client, c change) (string, error) {
	if c.operation != admissionv1.Delete || c.object.Name != c.record.Image {
		return "", nil
	}
	// Once the image is going, its claim must be free to follow.
	image, err := foreign.Images.In(client, contract.HarvesterNamespace).Find(ctx, c.record.Image)
	if image == nil || image.DeletionTimestamp != nil {
		return "", err
	}
	return "it still needs this ISO", nil
}

func guardRepo(_ context.Context, _ *kube.Client, c change) (string, error) {
	if c.operation == admissionv1.Delete && c.object.Name == c.record.Repo {
		return "it still needs this repository", nil
	}
	return "", nil
}

func guardNodeJoin(ctx context.Context, client *kube.Client, c change) (string, error) {
	if c.operation != admissionv1.Create {
		return "", nil
	}
	// A kubelet asks to create its Node at every start, and goes on only if it hears that the Node exists.
	if node, err := kube.Nodes.In(client, "").Find(ctx, c.object.Name); err != nil || node != nil {
		return "", err
	}
	plan, err := kube.UpgradePlans.In(client, "").Find(ctx, c.record.Plan.Name)
	if err != nil || plan != nil && options.AllowNodeJoin.On(plan) {
		return "", err
	}
	// The record can outlive its plan, so it takes the override too.
	stored, err := kube.ConfigMaps.In(client, contract.HarvesterNamespace).Find(ctx, record.Name)
	if stored == nil || options.AllowNodeJoin.On(stored) {
		return "", err
	}
	return fmt.Sprintf("a node that joins now may be left on the wrong release; to let it join, annotate the plan (or ConfigMap %s/%s) with %s=true",
		contract.HarvesterNamespace, record.Name, options.AllowNodeJoin.Key), nil
}

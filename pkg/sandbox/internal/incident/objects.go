package incident

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

type object = unstructured.Unstructured

func (p *Player) resource(objects scenario.Objects) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(objects.APIVersion, objects.Kind))
	return p.client.Resource(resource).Namespace(objects.Namespace)
}

func (p *Player) resourceOf(o *object) dynamic.ResourceInterface {
	return p.resource(scenario.Objects{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace()})
}

func (p *Player) find(ctx context.Context, objects scenario.Objects) ([]object, error) {
	var options metav1.ListOptions
	if objects.Name != "" {
		options.FieldSelector = "metadata.name=" + objects.Name
	}
	found, err := p.resource(objects).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", objects.Kind, err)
	}
	return slices.DeleteFunc(found.Items, func(o object) bool { return !matches(&o, objects.Match) }), nil
}

// matches reports whether the object has the content.
func matches(o *object, content json.RawMessage) bool {
	if content == nil {
		return true
	}
	var wanted any
	return utiljson.Unmarshal(content, &wanted) == nil && has(o.Object, wanted)
}

// has takes a list's items in any order, because several controllers may add to one list.
func has(value, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, isMap := value.(map[string]any)
		for key, field := range wanted {
			if !has(fields[key], field) {
				return false
			}
		}
		return isMap
	case []any:
		items, isList := value.([]any)
		for _, item := range wanted {
			if !slices.ContainsFunc(items, func(other any) bool { return reflect.DeepEqual(item, other) }) {
				return false
			}
		}
		return isList && len(items) == len(wanted)
	}
	return value == wanted
}

// each fails if there is no such object, which may yet come.
func (p *Player) each(ctx context.Context, objects scenario.Objects, do func(*object) error) error {
	found, err := p.find(ctx, objects)
	if err == nil && len(found) == 0 {
		return fmt.Errorf("there is no %s that matches %s%s", objects.Kind, objects.Name, objects.Match)
	}
	for index := 0; err == nil && index < len(found); index++ {
		err = do(&found[index])
	}
	return err
}

func (p *Player) create(ctx context.Context, i *Incident, content json.RawMessage) error {
	var o object
	if err := o.UnmarshalJSON(content); err != nil {
		return err
	}
	if _, err := p.resourceOf(&o).Create(ctx, &o, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}); err != nil {
		return err
	}
	i.undos = append(i.undos, func(ctx context.Context) error { return p.remove(ctx, &o) })
	return nil
}

func (p *Player) patch(ctx context.Context, change scenario.Change) error {
	var subresources []string
	if change.Subresource != "" {
		subresources = append(subresources, change.Subresource)
	}
	return p.each(ctx, change.Objects, func(o *object) error {
		_, err := p.resourceOf(o).Patch(ctx, o.GetName(), types.MergePatchType, change.With, metav1.PatchOptions{}, subresources...)
		return err
	})
}

// replace tries again at once after a conflict: a plan that has just ended leaves no later step to do that.
func (p *Player) replace(ctx context.Context, change scenario.Change) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.replaceOnce(ctx, change) })
}

func (p *Player) replaceOnce(ctx context.Context, change scenario.Change) error {
	return p.each(ctx, change.Objects, func(o *object) error {
		delete(o.Object, "status")
		original, _ := o.MarshalJSON() // it came as JSON
		merged, err := jsonpatch.MergePatch(original, change.With)
		if err != nil {
			return err
		}
		if err := o.UnmarshalJSON(merged); err != nil {
			return err
		}
		_, err = p.resourceOf(o).Update(ctx, o, metav1.UpdateOptions{})
		return err
	})
}

func (p *Player) delete(ctx context.Context, objects scenario.Objects) error {
	return p.each(ctx, objects, func(o *object) error { return p.remove(ctx, o) })
}

// remove deletes as kubectl does, dependants included.
func (p *Player) remove(ctx context.Context, o *object) error {
	err := p.resourceOf(o).Delete(ctx, o.GetName(), metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (p *Player) hide(ctx context.Context, i *Incident, objects scenario.Objects) error {
	return p.each(ctx, objects, func(o *object) error {
		if err := p.remove(ctx, o); err != nil {
			return err
		}
		o.SetResourceVersion("")
		i.undos = append(i.undos, func(ctx context.Context) error {
			_, err := p.resourceOf(o).Create(ctx, o, metav1.CreateOptions{})
			return err
		})
		return nil
	})
}

package record

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Field is one field of one object.
type Field struct {
	Group     string   `json:"group,omitempty"`
	Version   string   `json:"version"`
	Kind      string   `json:"kind"`
	Resource  string   `json:"resource"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name"`
	Path      []string `json:"path"`
}

// FieldOf points at a field of an object.
func FieldOf[T any](kind kube.Kind[T], namespace, name string, path ...string) Field {
	return Field{kind.Group, kind.Version, kind.Kind, kind.Resource, namespace, name, path}
}

func (f Field) kind() kube.Kind[kube.Untyped] {
	return kube.Kind[kube.Untyped]{Group: f.Group, Version: f.Version, Kind: f.Kind, Resource: f.Resource}
}

// Ref names the field's object.
func (f Field) Ref() v1beta1.ObjectReference {
	return v1beta1.ObjectReference{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name}
}

// String names the field for people.
func (f Field) String() string {
	return strings.Join(f.Path, ".") + " of " + f.Ref().String()
}

// SavedField is the value that a field had before the upgrade changed it. It describes itself,
// so that a manager can put back what a newer toolkit changed.
type SavedField struct {
	Field
	// Value is the old value as JSON text, and empty if the field was absent.
	Value string `json:"value,omitempty"`
	// Parents is how many of an absent field's enclosing objects existed.
	Parents  int  `json:"parents,omitempty"`
	Restored bool `json:"restored,omitempty"`
}

// Save stores a field's present value under a name, for the manager to put back at the end. Call
// it before changing the field. Only the first call for a name counts, so it is safe to repeat.
func (s Store) Save(ctx context.Context, plan types.UID, name string, field Field) (*Record, error) {
	saved, err := s.Snapshot(ctx, field)
	if err != nil {
		return nil, err
	}
	return s.Update(ctx, plan, func(r *Record) { r.Keep(name, saved) })
}

// Keep stores a saved field under a name, unless that name has one.
func (r *Record) Keep(name string, saved SavedField) {
	if _, kept := r.Saved[name]; !kept {
		put(&r.Saved, name, saved)
	}
}

// Snapshot reads a field's present value.
func (s Store) Snapshot(ctx context.Context, field Field) (SavedField, error) {
	object, err := field.kind().In(s.client, field.Namespace).Get(ctx, field.Name)
	if err != nil {
		return SavedField{}, fmt.Errorf("read %s: %w", field, err)
	}
	return snapshot(*object, field)
}

func snapshot(object map[string]any, field Field) (SavedField, error) {
	var value any = object
	for depth, key := range field.Path {
		parent, _ := value.(map[string]any)
		if value = parent[key]; value == nil {
			return SavedField{Field: field, Parents: depth}, nil
		}
	}
	encoded, err := json.Marshal(value)
	return SavedField{Field: field, Value: string(encoded)}, err
}

// Restore puts a saved value back. An object that has gone, alone or with its CRD, is left so.
func (s Store) Restore(ctx context.Context, saved SavedField) error {
	_, err := saved.kind().In(s.client, saved.Namespace).Edit(ctx, saved.Name, func(object *kube.Untyped) error {
		return restore(*object, saved)
	})
	if err = saved.kind().IgnoreNotInstalled(ctx, s.client, kube.IgnoreNotFound(err)); err != nil {
		return fmt.Errorf("put back %s: %w", saved.Field, err)
	}
	return nil
}

func restore(object map[string]any, saved SavedField) error {
	if saved.Value != "" {
		var value any
		if err := json.Unmarshal([]byte(saved.Value), &value); err != nil {
			return err
		}
		return unstructured.SetNestedField(object, value, saved.Path...)
	}
	unstructured.RemoveNestedField(object, saved.Path...)
	// Enclosing objects that the change brought into being go too, unless others now use them.
	for depth := len(saved.Path) - 1; depth > saved.Parents; depth-- {
		if parent, _, _ := unstructured.NestedMap(object, saved.Path[:depth]...); len(parent) == 0 {
			unstructured.RemoveNestedField(object, saved.Path[:depth]...)
		}
	}
	return nil
}

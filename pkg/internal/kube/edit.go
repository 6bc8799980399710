package kube

import (
	"context"
	"encoding/json"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Untyped is an object whose shape is its owner's business.
type Untyped map[string]any

// Edit reads an object, lets change alter it, and patches just the difference, starting over if
// someone else wrote in between. It writes nothing when nothing changed. A merge patch replaces a
// list whole, so change a list only through a type that holds all of its items' fields.
func (r Resource[T]) Edit(ctx context.Context, name string, change func(*T) error, subresource ...string) (*T, error) {
	var result *T
	err := RetryOnConflict(func() error {
		object, err := r.Get(ctx, name)
		if err != nil {
			return err
		}
		result, err = r.EditSeen(ctx, object, change, subresource...)
		return err
	})
	return result, err
}

// EditSeen is Edit for a decision that rests on one version of the object, perhaps from a cache.
// It returns a Conflict if the object has changed since, and leaves seen as it is.
func (r Resource[T]) EditSeen(ctx context.Context, seen *T, change func(*T) error, subresource ...string) (*T, error) {
	before, err := json.Marshal(seen)
	if err != nil {
		return nil, err
	}
	edited := new(T)
	if err := json.Unmarshal(before, edited); err != nil {
		return nil, err
	}
	if err := change(edited); err != nil {
		return nil, err
	}
	patch, err := Difference(before, edited)
	if err != nil || patch == nil {
		return seen, err
	}
	var header struct {
		Metadata struct {
			Name            string `json:"name"`
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(before, &header); err != nil {
		return nil, err
	}
	guard, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	if patch, err = jsonpatch.MergeMergePatches(patch, guard); err != nil {
		return nil, err
	}
	return r.MergePatch(ctx, header.Metadata.Name, json.RawMessage(patch), subresource...)
}

// Difference returns the merge patch from a JSON document to a value, or nil if they are equal.
func Difference(before []byte, after any) ([]byte, error) {
	encoded, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, encoded)
	if err != nil || string(patch) == "{}" {
		return nil, err
	}
	return patch, nil
}

// IgnoreAlreadyExists drops the error for creating what an earlier try created.
func IgnoreAlreadyExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

package record

import (
	"encoding/json"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func configMap(document string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name}, Data: map[string]string{dataKey: document}}
}

// The fixture is what a release stored. It must open whole for ever, so it is never edited.
func TestFormat1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	record, err := Parse(configMap(string(stored)))
	require.NoError(t, err)
	written, err := json.Marshal(record)
	require.NoError(t, err)
	assert.JSONEq(t, string(stored), string(written))
	assert.True(t, record.HalfUpgraded())
}

func TestAReinstalledNodeInheritsNothing(t *testing.T) {
	started := Node{State: "PostDraining", UID: "first"}
	record := Record{Nodes: map[string]Node{"node-1": started}}

	progress, known := record.ProgressOf(&metav1.ObjectMeta{Name: "node-1", UID: "first"})
	assert.True(t, known)
	assert.Equal(t, started, progress)

	progress, known = record.ProgressOf(&metav1.ObjectMeta{Name: "node-1", UID: "second"})
	assert.False(t, known)
	assert.Zero(t, progress)
}

func TestUnreadableRecordsAreRefused(t *testing.T) {
	_, err := Parse(configMap(`{"format": 2}`))
	assert.ErrorContains(t, err, "has record format 2")
	_, err = Parse(configMap(""))
	assert.ErrorContains(t, err, "not a valid upgrade record")
}

func TestRestorePutsBackExactly(t *testing.T) {
	for name, c := range map[string]struct{ before, changed, after string }{
		"a value":                {`{"a":{"b":{"c":[1]}}}`, `{"a":{"b":{"c":[]}}}`, ""},
		"an empty list":          {`{"a":{"b":{"c":[]}}}`, `{"a":{"b":{"c":[1]}}}`, ""},
		"false":                  {`{"a":{"b":{"c":false}}}`, `{"a":{"b":{"c":true}}}`, ""},
		"an object, not merged":  {`{"a":{"b":{"c":{"x":1}}}}`, `{"a":{"b":{"c":{"y":2}}}}`, ""},
		"an absent key":          {`{"a":{"b":{}}}`, `{"a":{"b":{"c":1}}}`, ""},
		"absent parents":         {`{"a":{}}`, `{"a":{"b":{"c":1}}}`, ""},
		"a parent used by other": {`{"a":{}}`, `{"a":{"b":{"c":1,"d":2}}}`, `{"a":{"b":{"d":2}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			var before, object kube.Untyped
			require.NoError(t, json.Unmarshal([]byte(c.before), &before))
			require.NoError(t, json.Unmarshal([]byte(c.changed), &object))
			saved, err := snapshot(before, Field{Path: []string{"a", "b", "c"}})
			require.NoError(t, err)
			require.NoError(t, restore(object, saved))
			restored, err := json.Marshal(object)
			require.NoError(t, err)
			if c.after == "" {
				c.after = c.before
			}
			assert.JSONEq(t, c.after, string(restored))
		})
	}
}

func TestStore(t *testing.T) {
	ctx := t.Context()
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(ctx, controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.Apply(ctx, plane.Config(), []byte("{apiVersion: v1, kind: Namespace, metadata: {name: harvester-system}}")))
	client, err := kube.NewClient(plane.Config())
	require.NoError(t, err)
	store := NewStore(client)
	configMaps := kube.ConfigMaps.In(client, contract.HarvesterNamespace)

	t.Run("one of many claims wins", func(t *testing.T) {
		var won atomic.Int32
		var claims errgroup.Group
		for i := range 10 {
			claims.Go(func() error {
				_, err := store.Create(ctx, Record{ID: fmt.Sprint(i)})
				if err == nil {
					won.Add(1)
				}
				return kube.IgnoreAlreadyExists(err)
			})
		}
		require.NoError(t, claims.Wait())
		assert.EqualValues(t, 1, won.Load())
		require.NoError(t, configMaps.Delete(ctx, Name, ""))
	})

	_, err = configMaps.Create(ctx, configMap(`{"format":1,"plan":{"name":"p","uid":"uid"},"newer":1,"nodes":{"n":{"newer":2}}}`))
	require.NoError(t, err)
	first, err := store.Load(ctx)
	require.NoError(t, err)

	t.Run("a write keeps a newer release's fields", func(t *testing.T) {
		written, err := store.Write(ctx, first, func(r *Record) { r.SetNode("n", Node{State: "PreDraining"}) })
		require.NoError(t, err)
		assert.JSONEq(t, `{"format":1,"plan":{"name":"p","uid":"uid"},"newer":1,"nodes":{"n":{"newer":2,"state":"PreDraining"}}}`, written.ConfigMap().Data[dataKey])
	})
	t.Run("a stale writer loses", func(t *testing.T) {
		_, err := store.Write(ctx, first, func(r *Record) { r.Finish("late") })
		assert.True(t, apierrors.IsConflict(err), "got %v", err)
	})
	t.Run("another plan's Job cannot write", func(t *testing.T) {
		_, err := store.Update(ctx, "p", func(r *Record) { r.Finish("foreign") })
		assert.ErrorIs(t, err, ErrNotHeld)
	})
	t.Run("only the first saved value counts", func(t *testing.T) {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "setting"}, Data: map[string]string{"k": "old"}})
		require.NoError(t, err)
		var record *Record
		for range 2 {
			record, err = store.Save(ctx, "uid", "k", FieldOf(kube.ConfigMaps, contract.HarvesterNamespace, "setting", "data", "k"))
			require.NoError(t, err)
			_, err = configMaps.MergePatch(ctx, "setting", corev1.ConfigMap{Data: map[string]string{"k": "new", "users": "kept"}})
			require.NoError(t, err)
		}
		require.NoError(t, store.Restore(ctx, record.Saved["k"]))
		setting, err := configMaps.Get(ctx, "setting")
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"k": "old", "users": "kept"}, setting.Data)
	})
}

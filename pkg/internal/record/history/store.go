package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Name is the name of the history's ConfigMap in harvester-system.
const Name = "harvester-upgrade-history"

const (
	// mostUpgrades is how many upgrades are kept, unless they are too large for that.
	mostUpgrades = 10
	// mostBytes is just under what a ConfigMap may hold. One plan leaves room for those that it resumes.
	mostBytes     = 1000 << 10
	mostPlanBytes = 700 << 10
)

// Store reads and writes the history on the API server.
type Store struct {
	configMaps kube.Resource[corev1.ConfigMap]
}

// NewStore returns the cluster's store.
func NewStore(client *kube.Client) Store {
	return Store{kube.ConfigMaps.In(client, contract.HarvesterNamespace)}
}

// Load reads the stored plans, oldest first. It passes over those that this release cannot read.
func (s Store) Load(ctx context.Context) ([]*Plan, error) {
	configMap, err := s.configMaps.Find(ctx, Name)
	if configMap == nil {
		return nil, err
	}
	var plans []*Plan
	for _, packed := range configMap.BinaryData {
		if plan := unpack(packed); plan != nil {
			plans = append(plans, plan)
		}
	}
	sortPlans(plans)
	return plans, nil
}

// Find reads one plan's history, or returns nil.
func (s Store) Find(ctx context.Context, uid types.UID) (*Plan, error) {
	configMap, err := s.configMaps.Find(ctx, Name)
	if configMap == nil {
		return nil, err
	}
	for key, packed := range configMap.BinaryData {
		if strings.HasSuffix(key, keyEnd(uid)) {
			return unpack(packed), nil
		}
	}
	return nil, nil
}

// Save stores a plan's history, and drops the oldest others to make room. It writes nothing if nothing has changed.
func (s Store) Save(ctx context.Context, plan *Plan) error {
	packed, err := packWithin(*plan, mostPlanBytes)
	if err != nil {
		return err
	}
	key := keyOf(plan)
	_, err = s.configMaps.Edit(ctx, Name, func(configMap *corev1.ConfigMap) error {
		if configMap.BinaryData == nil {
			configMap.BinaryData = map[string][]byte{}
		}
		configMap.BinaryData[key] = packed
		prune(configMap.BinaryData, key)
		return nil
	})
	if apierrors.IsNotFound(err) {
		_, err = s.configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name}, BinaryData: map[string][]byte{key: packed}})
	}
	return err
}

// keyOf lets a manager choose what to drop without unpacking it, whatever its format.
func keyOf(plan *Plan) string {
	return plan.Started.UTC().Format("20060102T150405Z") + "." + plan.upgradeID() + keyEnd(plan.UID)
}

func keyEnd(uid types.UID) string { return fmt.Sprintf(".%s.v%d.json.gz", uid, Format) }

func upgradeInKey(key string) string {
	_, rest, _ := strings.Cut(key, ".")
	upgrade, _, _ := strings.Cut(rest, ".")
	return upgrade
}

// prune drops whole upgrades, oldest first, and as a last resort the earlier plans of the one that is kept.
func prune(entries map[string][]byte, keep string) {
	tooMuch := func() bool {
		size, upgrades := 0, sets.New[string]()
		for key, packed := range entries {
			size += len(key) + len(packed)
			upgrades.Insert(upgradeInKey(key))
		}
		return size > mostBytes || upgrades.Len() > mostUpgrades
	}
	oldestFirst := slices.Sorted(maps.Keys(entries))
	for _, key := range oldestFirst {
		if upgrade := upgradeInKey(key); upgrade != upgradeInKey(keep) && tooMuch() {
			maps.DeleteFunc(entries, func(other string, _ []byte) bool { return upgradeInKey(other) == upgrade })
		}
	}
	for _, key := range oldestFirst {
		if key != keep && tooMuch() {
			delete(entries, key)
		}
	}
}

// packWithin cuts the end off the plan's bulkiest list until the rest fits, and notes the gap.
func packWithin(plan Plan, limit int) ([]byte, error) {
	plan.Gaps = slices.Clone(plan.Gaps)
	for {
		packed, err := pack(plan)
		if err != nil || len(packed) <= limit {
			return packed, err
		}
		bulkiest := slices.MaxFunc([]list{
			listOf("migrations", &plan.Migrations), listOf("outages", &plan.Outages), listOf("waits", &plan.Waits), listOf("events", &plan.Events),
		}, func(a, b list) int { return cmp.Compare(a.bytes, b.bytes) })
		if bulkiest.length == 0 {
			return nil, fmt.Errorf("the history of plan %s takes %d bytes, and may take %d", plan.Name, len(packed), limit)
		}
		bulkiest.shorten()
		plan.lacks(fmt.Sprintf("Some %s of plan %s were left out, for lack of room.", bulkiest.name, plan.Name))
	}
}

type list struct {
	name          string
	length, bytes int
	shorten       func()
}

func listOf[T any](name string, items *[]T) list {
	packed, _ := pack(*items) // The whole plan has just been packed.
	return list{name: name, length: len(*items), bytes: len(packed), shorten: func() { *items = (*items)[:len(*items)*3/4] }}
}

func pack(value any) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zipped).Encode(value), zipped.Close())
	return packed.Bytes(), err
}

func sortPlans(plans []*Plan) {
	slices.SortFunc(plans, func(a, b *Plan) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Name, b.Name)) })
}

func unpack(packed []byte) *Plan {
	const longestDocument = 64 << 20
	plan := &Plan{}
	document, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil || json.NewDecoder(io.LimitReader(document, longestDocument)).Decode(plan) != nil || plan.Format != Format {
		return nil
	}
	return plan
}

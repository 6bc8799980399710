package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Name is the name of the record's ConfigMap in harvester-system.
const Name = "harvester-upgrade-record"

const dataKey = "record.json"

// ErrNotHeld means that the record is gone or has passed to another plan.
var ErrNotHeld = errors.New("the plan does not hold the upgrade record")

// Parse reads the record out of its ConfigMap.
func Parse(configMap *corev1.ConfigMap) (*Record, error) {
	record := &Record{stored: configMap}
	if err := json.Unmarshal([]byte(configMap.Data[dataKey]), record); err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s is not a valid upgrade record: %w", contract.HarvesterNamespace, Name, err)
	}
	if record.Format != Format {
		return nil, fmt.Errorf("ConfigMap %s/%s has record format %d, and this release reads format %d: run the release that wrote it",
			contract.HarvesterNamespace, Name, record.Format, Format)
	}
	return record, nil
}

// ConfigMap is the version of the stored object that the record was read from.
func (r *Record) ConfigMap() *corev1.ConfigMap { return r.stored }

// OwnerReference makes the record an owner of what must last as long as it does.
func (r *Record) OwnerReference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: kube.ConfigMaps.Kind, Name: Name, UID: r.stored.UID}
}

// Store reads and writes the record on the API server.
type Store struct {
	client     *kube.Client
	configMaps kube.Resource[corev1.ConfigMap]
}

// NewStore returns the cluster's store.
func NewStore(client *kube.Client) Store {
	return Store{client: client, configMaps: kube.ConfigMaps.In(client, contract.HarvesterNamespace)}
}

// Load reads the record. It returns nil when no upgrade is under way.
func (s Store) Load(ctx context.Context) (*Record, error) {
	configMap, err := s.configMaps.Find(ctx, Name)
	if configMap == nil {
		return nil, err
	}
	return Parse(configMap)
}

// LoadHeld reads the record, and returns ErrNotHeld unless the plan with that UID holds it.
func (s Store) LoadHeld(ctx context.Context, plan types.UID) (*Record, error) {
	current, err := s.Load(ctx)
	if err == nil && !current.HeldBy(&metav1.ObjectMeta{UID: plan}) {
		return nil, ErrNotHeld
	}
	return current, err
}

// Create begins an upgrade. Of any number of callers, all but one get AlreadyExists.
func (s Store) Create(ctx context.Context, record Record) (*Record, error) {
	record.Format = Format
	document, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	configMap, err := s.configMaps.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: Name},
		Data:       map[string]string{dataKey: string(document)},
	})
	if err != nil {
		return nil, err
	}
	return Parse(configMap)
}

// Write changes the version of the record that was seen, and returns a Conflict if there is a newer
// one. It keeps the fields of other releases, and writes nothing if nothing changed.
func (s Store) Write(ctx context.Context, seen *Record, change func(*Record)) (*Record, error) {
	edited, err := Parse(seen.stored)
	if err != nil {
		return nil, err
	}
	known, err := json.Marshal(edited)
	if err != nil {
		return nil, err
	}
	change(edited)
	difference, err := kube.Difference(known, edited)
	if err != nil || difference == nil {
		return seen, err
	}
	document, err := jsonpatch.MergePatch([]byte(seen.stored.Data[dataKey]), difference)
	if err != nil {
		return nil, err
	}
	configMap, err := s.configMaps.MergePatch(ctx, Name, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{UID: seen.stored.UID, ResourceVersion: seen.stored.ResourceVersion},
		Data:       map[string]string{dataKey: string(document)},
	})
	if err != nil {
		return nil, err
	}
	return Parse(configMap)
}

// Update changes the newest version of the record, as long as the plan with that UID holds it.
func (s Store) Update(ctx context.Context, plan types.UID, change func(*Record)) (*Record, error) {
	var result *Record
	err := kube.RetryOnConflict(func() error {
		current, err := s.LoadHeld(ctx, plan)
		if err != nil {
			return err
		}
		result, err = s.Write(ctx, current, change)
		return err
	})
	return result, err
}

// Delete ends the upgrade.
func (s Store) Delete(ctx context.Context, record *Record) error {
	return s.configMaps.Delete(ctx, Name, record.stored.UID)
}

package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Name is the name of the history's ConfigMap in harvester-system.
const Name = "harvester-upgrade-history"

// Store reads and writes the history on the API server.
type Store struct {
	configMaps kube.Resource[corev1.ConfigMap]
}

// NewStore gives the cluster's store.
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

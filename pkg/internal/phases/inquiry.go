package phases

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
)

// inquiryInterval is how long a wait lasts before it is looked into, and between looks.
const inquiryInterval = 2 * time.Second

// inquiry is the search for the cause of a wait, among objects that are not worth a cache.
// It is forgotten by the first pass that does not ask for it.
type inquiry struct {
	began, looked time.Time
	found         []v1beta1.Blocker
}

func (p *Pass) inquiry(key string) *inquiry {
	if p.inquiries == nil {
		p.inquiries = map[string]*inquiry{}
	}
	now := time.Now()
	p.inquiries[key] = cmp.Or(p.inquiries[key], p.Scratch.inquiries[key], &inquiry{began: now, looked: now})
	return p.inquiries[key]
}

// lasted reports whether every pass has asked about the key for that long.
func (p *Pass) lasted(key string, duration time.Duration) bool {
	rest := duration - time.Since(p.inquiry(key).began)
	if rest > 0 {
		p.recheckIn(rest)
	}
	return rest <= 0
}

// lookInto gives what look last found. A look that fails changes nothing: the wait is shown anyway.
func (p *Pass) lookInto(key string, look func() ([]v1beta1.Blocker, error)) []v1beta1.Blocker {
	asked := p.inquiry(key)
	if time.Since(asked.looked) >= inquiryInterval {
		asked.looked = time.Now()
		if found, err := look(); err != nil {
			logrus.WithError(err).WithField("plan", p.Plan.Name).Warn("Could not look into ", key)
		} else {
			asked.found = found
		}
	}
	p.recheckIn(inquiryInterval - time.Since(asked.looked))
	found := slices.Clone(asked.found)
	for i := range found {
		found[i].Since = &metav1.Time{Time: asked.began}
	}
	return found
}

// pausedCluster names a paused Cluster API Cluster, under which Rancher does nothing and says nothing.
func (p *Pass) pausedCluster(ctx context.Context) []v1beta1.Blocker {
	return p.lookInto("the Cluster API Cluster", func() ([]v1beta1.Blocker, error) {
		capi, err := foreign.DiscoverCAPI(ctx, p.Cluster.Client)
		if err != nil {
			return nil, err
		}
		cluster, err := capi.Clusters.In(p.Cluster.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
		if err != nil || !cluster.Spec.Paused {
			return nil, err
		}
		return []v1beta1.Blocker{{
			Reason:  "ClusterPaused",
			Object:  capi.Clusters.Ref(cluster.Namespace, cluster.Name),
			Message: "spec.paused is true, so Rancher rolls nothing out",
			Remedy:  `kubectl patch clusters.cluster.x-k8s.io local -n fleet-local --type merge -p '{"spec":{"paused":false}}'`,
		}}, nil
	})
}

// Package explain words what a plan waits for, or failed on, as blockers. It only reads: a lint rule
// refuses any write here, so that describing a wait can never change the cluster.
package explain

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Explainer describes the waits of one plan, during one pass.
type Explainer struct {
	Cluster *caches.Cluster
	Timers  *timers.Timers
	Plan    *v1beta1.UpgradePlan
	Record  *record.Record
	// UsualWait is how long a node may be down before it is suspected of being dead.
	UsualWait time.Duration
}

// diagnose searches for a wait's cause on the API server, once the wait has lasted a little and then
// less and less often. It returns what was last found.
func (e Explainer) diagnose(key string, look func() ([]v1beta1.Blocker, error)) []v1beta1.Blocker {
	return Since(e.Timers.Began(key), timers.Poll(e.Timers, key, timers.Slow, look))
}

// Since returns a copy of the blockers with that date. The status shows a dated blocker at once.
func Since(began time.Time, blockers []v1beta1.Blocker) []v1beta1.Blocker {
	dated := slices.Clone(blockers)
	for i := range dated {
		dated[i].Since = &metav1.Time{Time: began}
	}
	return dated
}

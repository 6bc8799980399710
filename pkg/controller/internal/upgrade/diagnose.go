package upgrade

import (
	"cmp"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// A wait is looked into once it has lasted a little, and then less and less often.
const (
	firstDiagnosis   = 2 * time.Second
	slowestDiagnosis = 30 * time.Second
)

// diagnosis is the search for the cause of a wait, among objects that are not worth a cache.
// It is forgotten by the first pass that does not ask for it.
type diagnosis struct {
	began, looked time.Time
	found         []v1beta1.Blocker
}

// untilNextLook is not positive when a look is due.
func (i *diagnosis) untilNextLook() time.Duration {
	return min(max(firstDiagnosis, i.looked.Sub(i.began)/2), slowestDiagnosis) - time.Since(i.looked)
}

func (p *Pass) diagnosis(key string) *diagnosis {
	if p.diagnoses == nil {
		p.diagnoses = map[string]*diagnosis{}
	}
	now := time.Now()
	p.diagnoses[key] = cmp.Or(p.diagnoses[key], p.Scratch.diagnoses[key], &diagnosis{began: now, looked: now})
	return p.diagnoses[key]
}

// lasted reports whether every pass has asked about the key for that long.
func (p *Pass) lasted(key string, duration time.Duration) bool {
	rest := duration - time.Since(p.diagnosis(key).began)
	if rest > 0 {
		p.recheckIn(rest)
	}
	return rest <= 0
}

// diagnose gives what look last found. A look that fails changes nothing: the wait is shown anyway.
func (p *Pass) diagnose(key string, look func() ([]v1beta1.Blocker, error)) []v1beta1.Blocker {
	asked := p.diagnosis(key)
	if asked.untilNextLook() <= 0 {
		asked.looked = time.Now()
		if found, err := look(); err != nil {
			logrus.WithError(err).WithField("plan", p.Plan.Name).Warn("Could not look into ", key)
		} else {
			asked.found = found
		}
	}
	p.recheckIn(asked.untilNextLook())
	found := slices.Clone(asked.found)
	for i := range found {
		found[i].Since = &metav1.Time{Time: asked.began}
	}
	return found
}

package phases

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
	firstInquiry   = 2 * time.Second
	slowestInquiry = 30 * time.Second
)

// inquiry is the search for the cause of a wait, among objects that are not worth a cache.
// It is forgotten by the first pass that does not ask for it.
type inquiry struct {
	began, looked time.Time
	found         []v1beta1.Blocker
}

// untilNextLook is not positive when a look is due.
func (i *inquiry) untilNextLook() time.Duration {
	return min(max(firstInquiry, i.looked.Sub(i.began)/2), slowestInquiry) - time.Since(i.looked)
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

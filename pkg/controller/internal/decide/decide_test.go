package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

var (
	// noon is on a Saturday.
	noon   = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	target = &v1beta1.ReleaseMetadata{Harvester: "v1.8.0", OS: "Harvester v1.8.0", Kubernetes: "v1.35.2"}
)

func stoppedClock() (*clocktesting.FakePassiveClock, *timers.Timers) {
	clock := clocktesting.NewFakePassiveClock(noon)
	return clock, timers.New(clock)
}

func reasonsOf(blockers []v1beta1.Blocker) (list []string) {
	for _, blocker := range blockers {
		list = append(list, blocker.Reason)
	}
	return list
}

func withSteps(steps ...string) *record.Record {
	rec := &record.Record{Plan: record.Holder{Name: "first", UID: "first"}, Release: target}
	for _, step := range steps {
		rec.Finish(step)
	}
	return rec
}

func annotated(annotations map[string]string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}
}

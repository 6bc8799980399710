package judge

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	probeInterval = 500 * time.Millisecond
	// outageLimit is how long the API server may be away when the probe needs it.
	outageLimit = 2 * time.Minute
)

// probe is the judge's own ConfigMap. A write to it tells the present revision, and a write in
// answer to one times the shortest hand-off that the machine allows.
type probe struct {
	configMaps typedcorev1.ConfigMapInterface
	name       string
	created    revision
	writes     atomic.Int64
	// samples, in milliseconds, belongs to run until that has returned.
	samples []float64
}

func newProbe(ctx context.Context, client kubernetes.Interface) (*probe, error) {
	p := &probe{configMaps: client.CoreV1().ConfigMaps(metav1.NamespaceSystem)}
	configMap, err := p.configMaps.Create(ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "sandbox-judge-"}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	p.name = configMap.Name
	p.created, err = revisionOf(configMap)
	return p, err
}

func revisionOf(o metav1.Object) (revision, error) {
	number, err := strconv.ParseInt(o.GetResourceVersion(), 10, 64)
	return revision(number), err
}

func (p *probe) write(ctx context.Context) (revision, error) {
	patch := fmt.Appendf(nil, `{"data":{"writes":"%d"}}`, p.writes.Add(1))
	configMap, err := p.configMaps.Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return 0, err
	}
	return revisionOf(configMap)
}

// now gives a revision after every write made so far and before every later one.
func (p *probe) now(ctx context.Context) (revision, error) {
	ctx, cancel := context.WithTimeout(ctx, outageLimit)
	defer cancel()
	for {
		at, err := p.write(ctx)
		if err == nil || ctx.Err() != nil {
			return at, err
		}
		pause(ctx, retryInterval)
	}
}

// run takes samples while the cluster is busy, which is when hand-offs happen.
func (p *probe) run(ctx context.Context, activity <-chan struct{}) {
	for ctx.Err() == nil {
		p.sample(ctx, activity)
		pause(ctx, retryInterval)
	}
}

// sample takes samples for as long as one watch lasts.
func (p *probe) sample(ctx context.Context, activity <-chan struct{}) {
	changes, err := p.configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + p.name, ResourceVersion: "0"})
	if err != nil {
		return
	}
	defer changes.Stop()
	writeAndSee := func() bool {
		written, err := p.write(ctx)
		if err != nil {
			return false
		}
		for change := range changes.ResultChan() {
			if configMap, ok := change.Object.(*corev1.ConfigMap); ok {
				if seen, _ := revisionOf(configMap); seen >= written {
					return true
				}
			}
		}
		return false
	}
	for writeAndSee() {
		causeArrived := time.Now()
		if !writeAndSee() {
			return
		}
		p.samples = append(p.samples, milliseconds(time.Since(causeArrived)))
		pause(ctx, probeInterval)
		select {
		case <-ctx.Done():
		case <-activity:
		}
	}
}

func milliseconds(duration time.Duration) float64 { return float64(duration.Microseconds()) / 1000 }

// p99 gives the 99th percentile by nearest rank, and 0 when there is no sample.
func p99(samples []float64) float64 {
	if len(samples) == 0 {
		return 0
	}
	rank := int(math.Ceil(0.99 * float64(len(samples))))
	return slices.Sorted(slices.Values(samples))[rank-1]
}

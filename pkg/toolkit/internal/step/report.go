package step

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const (
	// worthShowing is how long a step or a wait must last to be worth a write.
	worthShowing    = 2 * time.Second
	publishInterval = 500 * time.Millisecond
	writeTimeout    = 15 * time.Second
	// lastWriteLimit is how long the last report is tried when success does not depend on it.
	lastWriteLimit = 20 * time.Second

	// These keep the report well inside the size that annotations may have.
	maxEntries     = contract.MostBlockers
	maxMessageSize = 2000
)

// report gathers what the steps have to say, and keeps the Job's annotation in line with it.
type report struct {
	job *Job
	// stored is touched only by the one goroutine that publishes.
	stored string

	mutex     sync.Mutex
	step      string
	stepBegan time.Time
	shownStep string
	waiters   map[*waiter][]v1beta1.Blocker
	warnings  []contract.Warning
	findings  []v1beta1.Blocker
	reboot    contract.Reboot
	bootID    string
	// migrations is nil unless the Job moves VMs.
	migrations map[migrationKey]contract.Migration
}

func newReport(job *Job) *report {
	return &report{job: job, waiters: map[*waiter][]v1beta1.Blocker{}}
}

func (r *report) begin(step string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.step, r.stepBegan = step, time.Now()
}

func (r *report) warn(warning contract.Warning) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	warning.Message = shorten(warning.Message)
	if len(r.warnings) < maxEntries && !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

func (r *report) setReboot(reboot contract.Reboot, bootID string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.reboot, r.bootID = reboot, bootID
}

// waiter is one wait's share of the report.
type waiter struct{ report *report }

func (r *report) newWaiter() *waiter { return &waiter{report: r} }

// set replaces the wait's blockers. One that was there before keeps its age.
func (w *waiter) set(blockers []v1beta1.Blocker) {
	r := w.report
	r.mutex.Lock()
	defer r.mutex.Unlock()
	earlier := map[contract.WaitKey]v1beta1.Blocker{}
	for _, blocker := range r.waiters[w] {
		earlier[contract.KeyOf(blocker)] = blocker
	}
	now := metav1.Now()
	blockers = slices.Clone(blockers)
	for i := range blockers {
		blocker := &blockers[i]
		blocker.Node = cmp.Or(blocker.Node, r.job.NodeName)
		blocker.Message = shorten(blocker.Message)
		before := earlier[contract.KeyOf(*blocker)]
		blocker.Since = cmp.Or(blocker.Since, before.Since, &now)
		if before.Message != blocker.Message && i < maxEntries {
			r.job.Log.Infof("Waiting for %s: %s", blocker.Object, blocker.Message)
		}
	}
	r.waiters[w] = blockers
}

func (w *waiter) close() {
	w.report.mutex.Lock()
	defer w.report.mutex.Unlock()
	delete(w.report.waiters, w)
}

// current leaves out the steps and the waits that have only just begun.
func (r *report) current() contract.Report {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.step != "" && time.Since(r.stepBegan) >= worthShowing {
		r.shownStep = r.step
	}
	var waiting []v1beta1.Blocker
	for _, blockers := range r.waiters {
		for _, blocker := range blockers {
			if time.Since(blocker.Since.Time) >= worthShowing {
				waiting = append(waiting, blocker)
			}
		}
	}
	slices.SortFunc(waiting, func(a, b v1beta1.Blocker) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Object.String(), b.Object.String()),
			cmp.Compare(a.Node, b.Node), cmp.Compare(a.Message, b.Message))
	})
	if extra := len(waiting) - maxEntries; extra > 0 {
		waiting = waiting[:maxEntries]
		waiting[maxEntries-1].Message += fmt.Sprintf(" (and %d more not shown)", extra)
	}
	return contract.Report{Step: r.shownStep, Waiting: waiting, Warnings: slices.Clone(r.warnings), Evacuation: r.evacuation()}
}

// publishInBackground keeps the Job's annotation current. A failed write waits for the next turn.
func (r *report) publishInBackground(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for pause(ctx, publishInterval) == nil {
			current := r.current()
			if current.Step == "" && len(current.Warnings) == 0 {
				continue
			}
			if err := r.store(ctx, current); err != nil {
				r.job.Log.WithError(err).Debug("Could not report on the Job")
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// finish stores the last report. The manager cannot do without the report of the reboot, so that is
// tried for as long as it takes, and is the only report whose loss is an error.
func (r *report) finish(ctx context.Context, failure error) error {
	r.mutex.Lock()
	last := contract.Report{Warnings: r.warnings, Reboot: r.reboot, BootID: r.bootID}
	if failure != nil {
		last = contract.Report{Step: r.step, Warnings: r.warnings, Findings: r.findings[:min(len(r.findings), maxEntries)], Failure: shorten(failure.Error())}
	}
	last.Evacuation = r.evacuation()
	r.mutex.Unlock()
	if last.Reboot == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastWriteLimit)
		defer cancel()
	}
	backoff := kube.NewBackoff()
	for {
		err := r.store(ctx, last)
		if err == nil {
			return nil
		}
		r.job.Log.WithError(err).Warn("Could not report on the Job")
		jobGone := kube.IgnoreNotFound(err) == nil
		if jobGone || pause(ctx, backoff.Step()) != nil {
			if last.Reboot == "" {
				return nil
			}
			return fmt.Errorf("report the reboot on Job %s: %w", r.job.JobName, err)
		}
	}
}

func (r *report) store(ctx context.Context, content contract.Report) error {
	encoded, err := json.Marshal(content)
	if err != nil || r.job.JobName == "" || string(encoded) == r.stored {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// A write whose reply is lost may have landed.
	r.stored = ""
	patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{contract.ReportAnnotation: string(encoded)},
	}}
	if _, err := kube.Jobs.In(r.job.Client, r.job.PodNamespace).MergePatch(ctx, r.job.JobName, patch); err != nil {
		return err
	}
	r.stored = string(encoded)
	return nil
}

// shorten keeps both ends of a long text: errors begin with their context and end with their cause.
func shorten(text string) string {
	if len(text) <= maxMessageSize {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessageSize/2]+" [...] "+text[len(text)-maxMessageSize/2:], "")
}

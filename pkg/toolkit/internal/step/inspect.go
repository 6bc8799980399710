package step

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Finding is a permanent error that names its object and the way out.
type Finding struct {
	Object          v1beta1.ObjectReference
	Message, Remedy string
}

func (f Finding) Error() string { return f.Message + ". Remedy: " + f.Remedy }

// Inspection takes every step, also after one has failed for good, and then fails with all that they
// found. A step gives several findings with errors.Join. Any other permanent error is a finding too,
// with the object and remedy of fallback.
func Inspection(fallback Finding, steps ...Step) []Step {
	inspection := make([]Step, len(steps), len(steps)+1)
	for i, step := range steps {
		inspection[i] = Step{Name: step.Name, Run: func(ctx context.Context, job *Job) error {
			err := step.Run(ctx, job)
			if !IsPermanent(err) || errors.Is(err, record.ErrNotHeld) {
				return err
			}
			job.Log.Error(err)
			job.report.find(findingsIn(err, fallback))
			return nil
		}}
	}
	return append(inspection, Step{Name: "report-findings", Run: func(_ context.Context, job *Job) error {
		return job.report.verdict()
	}})
}

func findingsIn(err error, fallback Finding) []Finding {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var findings []Finding
		for _, part := range joined.Unwrap() {
			findings = append(findings, findingsIn(part, fallback)...)
		}
		return findings
	}
	var finding Finding
	if !errors.As(err, &finding) {
		finding = fallback
		finding.Message = err.Error()
	}
	return []Finding{finding}
}

func (r *report) find(findings []Finding) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, finding := range findings {
		blocker := v1beta1.Blocker{
			Reason: reasons.InspectionFailed, Node: r.job.NodeName,
			Object: finding.Object, Message: shorten(finding.Message), Remedy: finding.Remedy,
		}
		if !slices.Contains(r.findings, blocker) {
			r.findings = append(r.findings, blocker)
		}
	}
}

func (r *report) verdict() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.findings) == 0 {
		return nil
	}
	var messages []string
	for _, finding := range r.findings {
		messages = append(messages, finding.Message)
	}
	return Permanent(errors.New(strings.Join(messages, "; ")))
}

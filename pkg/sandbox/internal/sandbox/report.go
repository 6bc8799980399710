package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/census"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/judge"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
)

const finishTimeout = 2 * time.Minute

// Report is the content of report.json.
type Report struct {
	// Phase is that of the newest plan.
	Phase      string            `json:"phase"`
	Violations []judge.Violation `json:"violations"`
	// Seconds is the sandbox's whole life, of which StartupSeconds went by before it was ready.
	Seconds           float64          `json:"seconds"`
	StartupSeconds    float64          `json:"startupSeconds"`
	ManagerWrites     int              `json:"managerWrites"`
	ManagerPeakRSSMiB float64          `json:"managerPeakRSSMiB"`
	ManagerCPUSeconds float64          `json:"managerCPUSeconds"`
	JobPeakRSSMiB     float64          `json:"jobPeakRSSMiB"`
	HandoffP99Ms      float64          `json:"handoffP99Ms"`
	RoundTripP99Ms    float64          `json:"roundTripP99Ms"`
	Handoffs          []judge.Handoff  `json:"handoffs,omitempty"`
	Pods              []kubelet.PodRun `json:"pods"`
	// Strikes says how often each chosen fault struck.
	Strikes map[faults.Name]int `json:"strikes,omitzero"`
	Seed    uint64              `json:"seed"`
	Counts  Counts              `json:"counts"`
	// EndState is empty unless Settle has succeeded.
	EndState census.State `json:"endState,omitempty"`
}

// Counts say how often things happened. Faults must not change them.
type Counts struct {
	judge.Counts
	// Rebooted and OSWritten are by node.
	Rebooted  map[string]int `json:"rebooted"`
	OSWritten map[string]int `json:"osWritten"`
}

func (s *Sandbox) newReport() Report {
	return Report{
		Violations: []judge.Violation{}, Pods: []kubelet.PodRun{},
		Seconds: tenths(time.Since(s.started).Seconds()), StartupSeconds: tenths(s.startup.Seconds()),
	}
}

func tenths(value float64) float64 { return math.Round(value*10) / 10 }

func (s *Sandbox) finish() (Report, error) {
	strikes, faultErr := s.faults.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), finishTimeout)
	defer cancel()
	report := s.newReport()
	phase, phaseErr := s.newestPhase(ctx)
	result, judgeErr := s.judge.Finish(ctx)
	closeErr := s.close()

	report.Phase, report.HandoffP99Ms, report.RoundTripP99Ms = phase, result.HandoffP99Ms, result.RoundTripP99Ms
	report.Violations = append(report.Violations, slices.Concat(result.Violations, s.complaints, s.panics())...)
	for _, refusal := range s.Refusals() {
		report.Violations = append(report.Violations, judge.Violation{Message: "RBAC: " + refusal})
	}
	report.ManagerWrites = s.ManagerWrites()
	// An embedded manager runs in the sandbox's own program.
	usage := s.kubelet.Usage("upgrade-manager", "upgrade-sandbox")
	report.ManagerPeakRSSMiB, report.ManagerCPUSeconds = tenths(float64(usage.PeakRSSKiB)/1024), usage.CPU.Round(time.Millisecond).Seconds()
	report.JobPeakRSSMiB = tenths(float64(s.kubelet.Usage("upgrade-toolkit").PeakRSSKiB) / 1024)
	report.Handoffs = result.Handoffs
	report.Pods = append(report.Pods, s.PodRuns()...)
	report.Strikes, report.Seed, report.EndState = strikes, s.opts.Seed, s.endState
	report.Counts = Counts{result.Counts, map[string]int{}, map[string]int{}}
	for name, h := range s.hosts {
		report.Counts.Rebooted[name], report.Counts.OSWritten[name] = h.Reboots(), h.ElementalRuns()
	}
	return report, errors.Join(faultErr, phaseErr, judgeErr, closeErr, s.writeReport(report))
}

func (s *Sandbox) writeReport(report Report) error {
	content, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return s.writeFile(reportFile, append(content, '\n'))
}

// Package checks finds everything that would doom an upgrade, before anything has changed. The one
// set serves admission, the Initialize phase and `kubectl upgradeplan check`. A check is a pure
// function over a snapshot, whose parts are read once and in parallel.
package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// defaultLimit bounds a run whose context has no deadline.
const defaultLimit = 30 * time.Second

// Stage is the moment at which a plan is checked.
type Stage int

const (
	// Admission is before the plan exists.
	Admission Stage = iota
	// Initialize is when the manager starts the plan. Its claim on the record then decides between
	// plans, so other plans are no blockers.
	Initialize
	// BetweenNodes is before a node follows another. Only the components' health is checked.
	BetweenNodes
	// End is when the upgrade is done. Only the components' health is checked.
	End
)

// Request says what to check.
type Request struct {
	// Plan is not changed. With neither a version nor an image, only the cluster is checked.
	Plan  *v1beta1.UpgradePlan
	Stage Stage
	// Record is the upgrade record, or nil if there is none. Before Initialize, Run reads it itself.
	Record *record.Record
	// Repeated is set at Initialize for a plan that has prepared the upgrade, and has waited since.
	Repeated bool
	// DryRun is set at Admission for a plan that will not be stored.
	DryRun bool
	// OnlyBlocking leaves out the checks that can only warn a plan that resumes. They read the most.
	OnlyBlocking bool
	// ConvertsUpgrades is set where an Upgrade that nobody has claimed is about to become a plan.
	ConvertsUpgrades bool
	// Caches, if they run, spare admission the longest lists.
	Caches Caches
}

// A trait changes when a check runs, or how much its findings weigh.
type trait int

const (
	// essential checks run even for a plan that skips the webhook.
	essential trait = 1 << iota
	// advisory checks only ever warn, so an upgrade does not wait for one that cannot run.
	advisory
	// lenient checks only warn a plan that resumes: the failure left the cluster as they find it.
	lenient
	// health checks pass on what components report of themselves, and run again at the end.
	health
	// once checks are about what the preparation has used up or settled, and are not repeated after it.
	once
)

type check struct {
	name   string
	traits trait
	needs  []*input
	run    func(*snapshot) Findings
	// skip, if set, says that the check does not apply to the request.
	skip func(Request) bool
	// touched, if set, says that an edit of a plan calls for the check.
	touched func(before, after *v1beta1.UpgradePlan) bool
}

func (c check) is(t trait) bool { return c.traits&t != 0 }

func (c check) applies(r Request) bool {
	switch {
	case r.Stage == End, r.Stage == BetweenNodes:
		return c.is(health) && (c.skip == nil || !c.skip(r))
	case r.Repeated && c.is(once), r.OnlyBlocking && c.is(lenient|advisory), options.SkipWebhook.On(r.Plan) && !c.is(essential):
		return false
	}
	return c.skip == nil || !c.skip(r)
}

func needs(inputs ...*input) []*input { return inputs }

func switchedOff(by options.Switch) func(Request) bool {
	return func(r Request) bool { return by.On(r.Plan) }
}

// all is the set of checks, in the order of their findings.
var all = slices.Concat(planChecks, nodeChecks, rancherChecks, chartChecks, componentChecks, podChecks, storageChecks, backupChecks, vmChecks)

// Run checks a plan against the cluster, and changes nothing. It ends by the context's deadline,
// or within 30 seconds if there is none; what could not be read by then is reported as unchecked.
func Run(ctx context.Context, client *kube.Client, request Request) Report {
	report, _ := run(ctx, client, request, all, nil)
	return report
}

// run reads the inputs that are given, beside those that the checks need.
func run(ctx context.Context, client *kube.Client, request Request, set []check, inputs []*input) (Report, *snapshot) {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultLimit)
		defer cancel()
	}
	report := Report{Findings: Findings{}, Passed: []string{}, Skipped: []string{}}
	var active []check
	for _, c := range set {
		if !c.applies(request) {
			report.Skipped = append(report.Skipped, c.name)
		}
		// Whatever the plan skips, the end must know what was unhealthy before.
		if c.applies(request) || c.is(health) && request.Stage == Initialize {
			active, inputs = append(active, c), append(inputs, c.needs...)
		}
	}
	s := read(ctx, client, request, inputs)
	for _, c := range active {
		findings := c.evaluate(s)
		if c.is(health) && request.Stage == Initialize {
			report.health = append(report.health, findings...)
		}
		if !c.applies(request) {
			continue
		}
		if len(findings) == 0 {
			report.Passed = append(report.Passed, c.name)
		}
		report.Findings = append(report.Findings, findings...)
	}
	return report, s
}

func (c check) evaluate(s *snapshot) Findings {
	var findings Findings
	err := s.failure(c.needs)
	if err == nil {
		err = catchPanic(func() error { findings = c.run(s); return nil })
	}
	if err != nil {
		findings = Findings{couldNotRun(v1beta1.ObjectReference{}, err)}
	}
	for i := range findings {
		findings[i].Check = c.name
		// They quote the cluster's objects, and kubectl prints them as they are.
		findings[i].Message, findings[i].Remedy = options.Scrub(findings[i].Message), options.Scrub(findings[i].Remedy)
		if c.is(advisory) || c.is(lenient) && s.resuming() && s.Stage != BetweenNodes {
			findings[i].Severity = Warning
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Object.String(), b.Object.String()) })
	return findings
}

func couldNotRun(object v1beta1.ObjectReference, cause error) Finding {
	return Finding{
		Severity: Unchecked, Object: object, Message: "the check could not run: " + cause.Error(),
		Remedy: "try again; if it lasts, restore the access or the service that the message names",
	}
}

func blocker(object v1beta1.ObjectReference, remedy, format string, args ...any) Finding {
	return Finding{Severity: Blocker, Object: object, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

func warning(object v1beta1.ObjectReference, remedy, format string, args ...any) Finding {
	return Finding{Severity: Warning, Object: object, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

func (f Finding) overriddenBy(override string) Finding {
	f.Override = override
	return f
}

func (f Finding) at(field string) Finding {
	f.Field = field
	return f
}

func annotate(key, value string) string {
	flag := cmp.Or(map[string]string{
		contract.WaiveVolumesAnnotation: "--waive-volumes", contract.SuspendSchedulesAnnotation: "--suspend-backup-schedules",
	}[key], "--annotation")
	return "annotate the plan with " + key + "=" + value + " (" + flag + ")"
}

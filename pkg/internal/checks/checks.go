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
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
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
)

// Request says what to check.
type Request struct {
	// Plan is not changed. With neither a version nor an image, only the cluster is checked.
	Plan  *v1beta1.UpgradePlan
	Stage Stage
	// Record is the upgrade record, or nil if there is none. Before Initialize, Run reads it itself.
	Record *record.Record
	// Bridged is set where an Upgrade that nobody has claimed is about to become a plan.
	Bridged bool
	// Mirrors, if they run, spare admission the longest lists.
	Mirrors Mirrors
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
)

type check struct {
	name   string
	traits trait
	needs  []*input
	run    func(*snapshot) Findings
	// skip, if set, says that the check does not apply to the request.
	skip func(Request) bool
}

func (c check) is(t trait) bool { return c.traits&t != 0 }

func needs(inputs ...*input) []*input { return inputs }

func switchedOff(by options.Switch) func(Request) bool {
	return func(r Request) bool { return by.On(r.Plan) }
}

// all is the set of checks, in the order of their findings.
var all = []check{
	{name: "options", traits: essential, run: checkOptions},
	{name: "release", traits: essential, needs: needs(releaseSource, upgradeRecord, plans), run: checkRelease, skip: namesNoRelease},
	{name: "eligibility", traits: advisory, needs: needs(settings, upgradeRecord), run: checkEligibility, skip: eligibilityUnknowable},
	{name: "source-version", needs: needs(settings), run: checkSourceVersion},
	{name: "upgrade-config", traits: advisory | essential, needs: needs(settings, nodes), run: checkUpgradeConfig},
	{name: "pause-nodes", needs: needs(nodes), run: checkPauseNodes},
	{name: "other-plans", needs: needs(plans), run: checkOtherPlans, skip: func(r Request) bool { return r.Stage == Initialize }},
	{name: "unfinished-upgrade", traits: essential, needs: needs(upgradeRecord, plans), run: checkUnfinishedUpgrade},
	{name: "built-in-upgrade", traits: essential, needs: needs(builtInUpgrades), run: checkBuiltInUpgrades},

	{name: "nodes", traits: lenient, needs: needs(nodes), run: checkNodes},
	{name: "machines", traits: lenient, needs: needs(nodes, machines), run: checkMachines},
	{name: "witness", traits: lenient, needs: needs(nodes), run: checkWitness},
	{name: "disk-space", traits: essential | lenient, needs: needs(kubelets), run: checkDiskSpace, skip: switchedOff(options.SkipDiskCheck)},
	{name: "clocks", traits: advisory, needs: needs(kubelets), run: checkClocks},
	{name: "certificates", traits: essential, needs: needs(certificates), run: checkCertificates},

	{name: "cluster-ready", traits: lenient, needs: needs(provisioningCluster, machines), run: checkClusterReady},
	{name: "cluster-api", traits: lenient, needs: needs(capiCluster, kubeconfigSecret), run: checkClusterAPI},
	{name: "charts", traits: lenient, needs: needs(managedCharts, bundles), run: checkCharts},
	{name: "helm-releases", traits: lenient, needs: needs(helmReleases), run: checkHelmReleases},
	{name: "addons", traits: lenient, needs: needs(addons), run: checkAddons},
	{name: "pod-security", needs: needs(privilegedPods), run: checkPodSecurity},
	{name: "pods", traits: advisory, needs: needs(pods), run: checkPods},

	{name: "volume-health", traits: lenient, needs: needs(nodes, volumes), run: checkVolumeHealth},
	{name: "single-replica", traits: lenient, needs: needs(nodes, volumes), run: checkSingleReplicas},
	{name: "idle-volumes", traits: advisory, needs: needs(nodes, volumes, detachedReplicas), run: checkIdleVolumes},
	{name: "backing-images", traits: lenient, needs: needs(nodes, backingImages), run: checkBackingImages},
	{name: "storage-eviction", traits: advisory, needs: needs(longhornNodes), run: checkStorageEviction},
	{name: "storage-network", traits: lenient, needs: needs(storageNetworks), run: checkStorageNetwork},
	{name: "backups", needs: needs(backups), run: checkBackups},
	{name: "backup-schedules", needs: needs(schedules), run: checkBackupSchedules, skip: switchedOff(options.SuspendSchedules)},

	{name: "vm-migration", traits: lenient, needs: needs(settings, nodes, virtualMachines, instances, kubeVirt), run: checkVMMigration},
	{name: "vm-hotplug", traits: lenient, needs: needs(settings, nodes, virtualMachines, instances), run: checkVMHotplug},
	{name: "vm-capacity", traits: lenient, needs: needs(nodes, virtualMachines, instances, kubeVirt, pods), run: checkVMCapacity},
}

// Run checks a plan against the cluster, and changes nothing. It ends by the context's deadline,
// or within 30 seconds if there is none; what could not be read by then is reported as unchecked.
func Run(ctx context.Context, client *kube.Client, request Request) Report {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultLimit)
		defer cancel()
	}
	report := Report{Findings: Findings{}, Passed: []string{}, Skipped: []string{}}
	var active []check
	var inputs []*input
	for _, c := range all {
		if options.SkipWebhook.On(request.Plan) && !c.is(essential) || c.skip != nil && c.skip(request) {
			report.Skipped = append(report.Skipped, c.name)
			continue
		}
		active, inputs = append(active, c), append(inputs, c.needs...)
	}
	s := read(ctx, client, request, inputs)
	for _, c := range active {
		findings := c.evaluate(s)
		if len(findings) == 0 {
			report.Passed = append(report.Passed, c.name)
		}
		report.Findings = append(report.Findings, findings...)
	}
	return report
}

func (c check) evaluate(s *snapshot) Findings {
	var findings Findings
	err := s.failure(c.needs)
	if err == nil {
		err = survive(func() error { findings = c.run(s); return nil })
	}
	if err != nil {
		findings = Findings{couldNotRun(v1beta1.ObjectReference{}, err)}
	}
	for i := range findings {
		findings[i].Check = c.name
		if c.is(advisory) || c.is(lenient) && s.resuming() {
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

func annotate(key, value string) string { return "annotate the plan with " + key + "=" + value }

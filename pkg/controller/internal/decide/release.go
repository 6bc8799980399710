package decide

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/release/eligibility"
)

// UnusableISO returns why the repo's ISO cannot upgrade these nodes, or "" if it can.
func UnusableISO(repo *release.RepoStatus, nodes []*corev1.Node) string {
	switch {
	case repo.Problem != "":
		return repo.Problem
	case repo.Release == nil:
		return "the repo did not say which release the ISO holds"
	case repo.Profile == "" && repo.ToolkitImage == "":
		return fmt.Sprintf("the toolkit cannot upgrade to %s: it supports %s, and the ISO brings no toolkit of its own; set spec.upgrade to the tag of a toolkit that can",
			repo.Release.Harvester, strings.Join(repo.Lines, ", "))
	}
	if err := eligibility.Architecture(repo.Architecture, nodes); err != nil {
		return "the ISO cannot be used: " + err.Error()
	}
	return ""
}

// ignoresPlans matches the versions of Harvester whose node-down controller knows only the built-in Upgrade.
var ignoresPlans = regexp.MustCompile(`^[vV]?1\.([0-8]\b|9\.0-rc[123]\b)`)

// FailoverSuspended reports whether Harvester leaves the VMs of a dead node where they are, because of
// the plan. mirrored is whether the dashboard has an open Upgrade for a plan. The record may be nil.
func FailoverSuspended(plan *v1beta1.UpgradePlan, rec *record.Record, mirrored bool) bool {
	if plan.Status.CurrentPhase.Terminal() {
		return false
	}
	running := plan.Status.PreviousVersion
	// The target's controller takes over at some moment of the cluster's upgrade.
	if rec != nil && rec.Release != nil && rec.Steps[record.StepCommitted] {
		running = rec.Release.Harvester
	} else if rec == nil && plan.Status.ReleaseMetadata != nil {
		running = plan.Status.ReleaseMetadata.Harvester
	}
	return mirrored || running != "" && !ignoresPlans.MatchString(running)
}

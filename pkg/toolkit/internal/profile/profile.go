// Package profile holds the steps and values that depend on a Harvester version, as one file for each release line.
package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// Profile says how to upgrade to the releases of one line.
type Profile struct {
	major, minor uint64
	// RancherFeatures are the feature flags that Rancher must run with, as name=value.
	RancherFeatures []string
	// RancherImageBlock is set when Rancher's chart takes image.tag in place of rancherImageTag.
	RancherImageBlock bool
	Addons            []Addon
	migrations        map[Migration]gate
}

// Line names the release line, such as v1.8.
func (p Profile) Line() string { return fmt.Sprintf("v%d.%d", p.major, p.minor) }

// gate limits a migration to ranges of source and target versions. An empty range has them all.
// Bounds end in -0 so that release candidates count with their release.
type gate struct{ from, to string }

// profiles has the oldest line first.
var profiles []Profile

func register(profile Profile) {
	profiles = append(profiles, profile)
	slices.SortFunc(profiles, func(a, b Profile) int {
		return semver.New(a.major, a.minor, 0, "", "").Compare(semver.New(b.major, b.minor, 0, "", ""))
	})
}

// Lines names the release lines that have a profile, oldest first.
func Lines() []string {
	lines := make([]string, len(profiles))
	for i, profile := range profiles {
		lines[i] = profile.Line()
	}
	return lines
}

// Transition is a profile as it applies between two versions.
type Transition struct {
	Profile
	// Development is set when the target is a development build, which takes the newest profile.
	Development bool
	// A development build has no version.
	source, target *semver.Version
}

// ForTarget finds the profile for a target, and returns false if its line has none.
func ForTarget(target string) (Transition, bool) {
	version, released := release.ParseVersion(target)
	if !released {
		return Transition{Profile: profiles[len(profiles)-1], Development: true}, true
	}
	for _, profile := range profiles {
		if profile.major == version.Major() && profile.minor == version.Minor() {
			return Transition{Profile: profile, target: version}, true
		}
	}
	return Transition{}, false
}

// For returns the upgrade between two versions, or says why this toolkit cannot do it.
func For(source, target string) (Transition, error) {
	transition, found := ForTarget(target)
	if !found {
		return Transition{}, fmt.Errorf("this toolkit upgrades to %s, not to %s: set spec.upgrade to the tag of a toolkit that does",
			strings.Join(Lines(), ", "), target)
	}
	transition.source, _ = release.ParseVersion(source)
	if release.TooOld(source) {
		return Transition{}, fmt.Errorf("this toolkit upgrades from %s or later, not from %s: use Harvester's built-in upgrade to get there",
			release.OldestSource, source)
	}
	return transition, nil
}

// Runs reports whether a migration is part of this upgrade. A development build counts as newer
// than every release: as a source it is in no range, and as a target it is in all of them.
func (t Transition) Runs(migration Migration) bool {
	gate, listed := t.migrations[migration]
	return listed &&
		(gate.from == "" || t.source != nil && within(gate.from, t.source)) &&
		(gate.to == "" || t.target == nil || within(gate.to, t.target))
}

func within(versions string, version *semver.Version) bool {
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		panic(fmt.Sprintf("a profile has the version range %q: %v", versions, err))
	}
	return constraint.Check(version)
}

// RetiredRancherFeatures are the flags that an earlier line set and this one does not. Unlike the
// user's own flags, they must not be carried over.
func (p Profile) RetiredRancherFeatures() []string {
	var retired []string
	for _, earlier := range profiles {
		if earlier.Line() == p.Line() {
			break
		}
		for _, feature := range earlier.RancherFeatures {
			if !slices.Contains(p.RancherFeatures, feature) {
				retired = append(retired, feature)
			}
		}
	}
	return retired
}

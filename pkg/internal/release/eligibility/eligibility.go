// Package eligibility decides whether one Harvester release may be upgraded to another.
package eligibility

import (
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	kubeversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// The first six are worded as Harvester words them, because scripts look for these texts.
var (
	errInvalid      = errors.New("invalid version string")
	errFromDev      = errors.New("upgrading from dev versions to non-dev versions is prohibited")
	errDowngrade    = errors.New("downgrading is prohibited")
	errIncomparable = errors.New("incomparable: dev version")
	errBelowMinimum = errors.New("current version does not meet minimum upgrade requirement")
	errPrerelease   = errors.New("cross-version upgrades from/to any prerelease version are prohibited")
	errSkew         = errors.New("skipping a minor version of Kubernetes is prohibited")
)

// Check says why a cluster that runs from, with these kubelets, cannot take the release.
// A plan with options.Force does not ask.
func Check(from string, to v1beta1.ReleaseMetadata, kubeletVersions []string) error {
	if err := checkHarvester(from, to.Harvester, to.MinUpgradableVersion); err != nil {
		minimum := ""
		if !isEmpty(to.MinUpgradableVersion) {
			minimum = fmt.Sprintf(", which needs at least %q", to.MinUpgradableVersion)
		}
		return fmt.Errorf("%w: the cluster runs %q and the ISO holds %q%s", err, from, to.Harvester, minimum)
	}
	for _, kubelet := range kubeletVersions {
		if err := checkKubernetes(kubelet, to.Kubernetes); err != nil {
			return fmt.Errorf("%w: a node runs Kubernetes %q and the ISO holds %q", err, kubelet, to.Kubernetes)
		}
	}
	return nil
}

func checkHarvester(fromText, toText, minimumText string) error {
	from, fromReleased := release.ParseVersion(fromText)
	to, toReleased := release.ParseVersion(toText)
	minimum, minimumReleased := release.ParseVersion(minimumText)
	switch {
	case isEmpty(fromText) || isEmpty(toText):
		return errInvalid
	case !toReleased:
		return nil
	case !fromReleased:
		return errFromDev
	case from.Equal(to):
		return nil
	case from.GreaterThan(to):
		return errDowngrade
	case !minimumReleased && !isEmpty(minimumText):
		return errIncomparable
	case minimumReleased && from.LessThan(minimum):
		return errBelowMinimum
	case from.Prerelease() != "" && !core(from).Equal(core(to)):
		return errPrerelease
	}
	return nil
}

func checkKubernetes(fromText, toText string) error {
	from, fromErr := kubeversion.ParseGeneric(strings.ToLower(fromText))
	to, toErr := kubeversion.ParseGeneric(strings.ToLower(toText))
	switch {
	case fromErr != nil || toErr != nil:
		return errInvalid
	case to.LessThan(from):
		return errDowngrade
	case to.Major() != from.Major() || to.Minor() > from.Minor()+1:
		return errSkew
	}
	return nil
}

// Suspect says what looks wrong with an upgrade, going by the Version's name alone.
// The name is free text, so this is only ever a warning.
func Suspect(fromText, versionName string) error {
	from, fromReleased := release.ParseVersion(fromText)
	to, toReleased := release.ParseVersion(versionName)
	if !fromReleased || !toReleased {
		return nil
	}
	// A suffix such as -customized does not make a release older.
	if !strings.HasPrefix(to.Prerelease(), "rc") {
		to = core(to)
	}
	switch {
	case from.GreaterThan(to):
		return fmt.Errorf("going by its name, %s is a downgrade from %s", versionName, fromText)
	case to.Major() == from.Major() && to.Minor() > from.Minor()+1:
		return fmt.Errorf("going by its name, %s skips v%d.%d on the way from %s", versionName, from.Major(), from.Minor()+1, fromText)
	}
	return nil
}

func core(v *semver.Version) *semver.Version {
	return semver.New(v.Major(), v.Minor(), v.Patch(), "", "")
}

func isEmpty(version string) bool {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(version)), "v") == ""
}

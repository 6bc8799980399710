package eligibility

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

func TestHarvesterVersions(t *testing.T) {
	const (
		allowed      = ""
		invalid      = "invalid version string"
		fromDev      = "upgrading from dev versions to non-dev versions is prohibited"
		downgrade    = "downgrading is prohibited"
		incomparable = "incomparable: dev version"
		belowMinimum = "current version does not meet minimum upgrade requirement"
		prerelease   = "cross-version upgrades from/to any prerelease version are prohibited"
	)
	for _, c := range []struct{ from, to, minimum, verdict string }{
		{"v1.7.1", "v1.8.0", "v1.7.0", allowed},
		{"v1.7.0", "v1.8.0", "v1.7.0", allowed},
		{"v1.8.0", "v1.8.1", "v1.7.0", allowed},
		{"v1.8.0", "v1.8.0", "v1.9.0", allowed},
		{"v1.6.0", "v1.8.0", "", allowed},
		{"v1.6.1", "v1.8.0", "v1.7.0", belowMinimum},
		{"v1.8.1", "v1.8.0", "v1.7.0", downgrade},

		{"v1.7.1", "v1.8.0-rc5", "v1.7.0", allowed},
		{"v1.8.0-rc1", "v1.8.0-rc2", "v1.7.0", allowed},
		{"v1.8.0-rc9", "v1.8.0-rc10", "v1.7.0", allowed},
		{"v1.8.0-rc5", "v1.8.0", "v1.7.0", allowed},
		{"v1.8.0-dev-20260101", "v1.8.0-rc1", "v1.7.0", allowed},
		{"v1.8.0-rc2", "v1.8.0-rc1", "v1.7.0", downgrade},
		{"v1.8.0-rc10", "v1.8.0-rc9", "v1.7.0", downgrade},
		{"v1.8.0", "v1.8.0-rc5", "v1.7.0", downgrade},
		{"v1.8.0-rc5", "v1.8.1", "v1.7.0", prerelease},
		{"v1.7.1-rc1", "v1.8.0-rc1", "v1.7.0", prerelease},
		{"v1.7.0-rc3", "v1.8.0", "v1.7.0", belowMinimum},

		{"v1.8.0", "master-head", "", allowed},
		{"v1.8.0", "v1.2-head", "v1.9.0", allowed},
		{"v1.8.0", "v1.7", "", allowed},
		{"v1.7-head", "v1.8-head", "", allowed},
		{"v1.7-head", "v1.8.0-rc1", "v1.7.0", fromDev},
		{"f024f49a", "v1.8.0", "", fromDev},
		{"v1.7.1", "v1.8.0", "v1.7-head", incomparable},

		{"1.7.1", "1.8.0", "1.7.0", allowed},
		{" V1.8.1\r\n", "v1.8.0 ", "", downgrade},
		{"", "v1.8.0", "v1.7.0", invalid},
		{"v1.7.1", "", "", invalid},
		{"v1.7.1", "v", "", invalid},
	} {
		err := Check(c.from, v1beta1.ReleaseMetadata{Harvester: c.to, MinUpgradableVersion: c.minimum}, nil)
		assertVerdict(t, c.verdict, err, c)
	}
}

func TestKubernetesSkew(t *testing.T) {
	for _, c := range []struct {
		harvester, kubernetes, verdict string
		kubelets                       []string
	}{
		{"v1.8.0", "v1.35.2+rke2r1", "", []string{"v1.34.3+rke2r1", "v1.35.2+rke2r1"}},
		{"v1.8.0", "v1.35.2-rc1+rke2r1", "", []string{"v1.35.2+rke2r1"}},
		{"v1.8.0", "1.35.2+rke2r1", "", []string{"v1.34.3+rke2r1"}},
		{"v1.8.0", "v1.35.2+rke2r1", "skipping a minor", []string{"v1.34.3+rke2r1", "v1.33.9+rke2r1"}},
		{"master-head", "v1.36.0+rke2r1", "skipping a minor", []string{"v1.34.3+rke2r1"}},
		{"v1.8.0", "v1.33.9+rke2r1", "downgrading", []string{"v1.34.3+rke2r1"}},
		{"v1.8.0", "latest", "invalid version string", []string{"v1.34.3+rke2r1"}},
	} {
		err := Check("v1.7.1", v1beta1.ReleaseMetadata{Harvester: c.harvester, Kubernetes: c.kubernetes}, c.kubelets)
		assertVerdict(t, c.verdict, err, c)
	}
}

func TestSuspectNames(t *testing.T) {
	for _, c := range []struct{ from, name, verdict string }{
		{"v1.7.1", "v1.8.0", ""},
		{"v1.8.0", "v1.8.0-customized", ""},
		{"v1.7.1", "nightly", ""},
		{"dev", "v1.2.0", ""},
		{"v1.8.1", "1.8.0", "downgrade"},
		{"v1.8.0", "v1.8.0-rc5", "downgrade"},
		{"v1.7.1", "v1.9.0-customized", "skips v1.8"},
	} {
		assertVerdict(t, c.verdict, Suspect(c.from, c.name), c)
	}
}

func assertVerdict(t *testing.T, want string, got error, row any) {
	t.Helper()
	if want == "" {
		assert.NoError(t, got, "%+v", row)
	} else {
		assert.ErrorContains(t, got, want, "%+v", row)
	}
}

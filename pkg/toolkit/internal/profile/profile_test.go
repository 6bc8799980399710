package profile

import (
	"slices"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachMigrationRunsForItsOwnVersionsAndNoOthers(t *testing.T) {
	always := []Migration{MoveSFTPServer, PinNICNames}
	withinV17 := []Migration{MediaPinsVMs}
	intoV18 := []Migration{KeepOvercommit, RemoveCAPIWebhooks}
	withinV19 := []Migration{SwitchToTraefik}
	intoV19 := []Migration{AllowInternalTLSServices, MarkAdministrated, ConfigureTraefik, SwitchToTraefik}
	all := slices.Concat(always, withinV17, intoV18, intoV19)
	for _, c := range []struct {
		source, target string
		runs           []Migration
	}{
		{"v1.7.1", "v1.7.2", withinV17},
		{"v1.7.1-rc2", "v1.7.1", withinV17},
		{"v1.7.9", "v1.7.10", withinV17},
		{"v1.7.1", "v1.8.0", intoV18},
		{"v1.7.10", "v1.8.10", intoV18},
		{"1.7.2-rc10", "v1.8.0-rc1", intoV18},
		{"v1.8.0-rc1", "v1.8.0", nil},
		{"v1.8.0", "v1.8.1", nil},
		{"v1.8.2", "v1.9.0", intoV19},
		{"v1.8.0-rc3", "v1.9.0-rc6", intoV19},
		{"v1.8.10", "v1.9.0-dev-20260801", intoV19},
		{"v1.9.0-rc6", "v1.9.0", withinV19},
		{"v1.9.0", "v1.9.10", withinV19},
		{"master-head", "v1.8.1", nil},
	} {
		transition, err := For(c.source, c.target)
		require.NoError(t, err)
		runs := slices.DeleteFunc(slices.Clone(all), func(m Migration) bool { return !transition.Runs(m) })
		assert.ElementsMatch(t, slices.Concat(always, c.runs), runs, "%s to %s", c.source, c.target)
	}
}

func TestDevelopmentBuildTakesTheNewestProfile(t *testing.T) {
	transition, err := For("v1.8.2", "master-1a2b3c4-head")
	require.NoError(t, err)
	assert.True(t, transition.Development)
	assert.Equal(t, Lines()[len(Lines())-1], transition.Line())
	assert.True(t, transition.Runs(PinNICNames))
}

func TestRefusalsNameTheWayOut(t *testing.T) {
	_, err := For("v1.9.0", "v2.0.0")
	assert.ErrorContains(t, err, "v1.7, v1.8, v1.9")
	assert.ErrorContains(t, err, "spec.upgrade")

	for _, source := range []string{"v1.7.0", "v1.6.10"} {
		_, err = For(source, "v1.7.2")
		assert.ErrorContains(t, err, "from v1.7.1 or later")
	}
}

func TestANewLineNeedsOnlyItsProfile(t *testing.T) {
	before := slices.Clone(profiles)
	t.Cleanup(func() { profiles = before })
	register(Profile{major: 1, minor: 100, migrations: map[Migration]gate{"new": {from: ">= 1.9.0-0, < 1.100.0-0"}}})

	transition, err := For("v1.9.3", "v1.100.0-rc1")
	require.NoError(t, err)
	assert.True(t, transition.Runs("new"))
	assert.False(t, transition.Runs(ConfigureTraefik))
	development, _ := ForTarget("dev")
	assert.Equal(t, "v1.100", development.Line())
}

func TestEveryRangeIsValid(t *testing.T) {
	for _, profile := range profiles {
		for migration, gate := range profile.migrations {
			for _, versions := range slices.DeleteFunc([]string{gate.from, gate.to}, func(s string) bool { return s == "" }) {
				_, err := semver.NewConstraint(versions)
				assert.NoError(t, err, "%s of %s", migration, profile.Line())
			}
		}
	}
}

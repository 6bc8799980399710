package checks

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func TestAPanicLeavesACheckUnchecked(t *testing.T) {
	broken := &input{what: "a thing", read: func(context.Context, *kube.Client, *snapshot) error { panic("bug") }}
	s := read(t.Context(), nil, Request{}, needs(broken))
	for _, c := range []check{{needs: needs(broken)}, {run: func(*snapshot) Findings { panic("bug") }}} {
		findings := c.evaluate(s)
		require.Len(t, findings, 1)
		assert.Equal(t, Unchecked, findings[0].Severity)
		assert.Contains(t, findings[0].Message, "panic: bug")
	}
}

func TestANewUpgradeBlocksOnlyWhereItWillNotBecomeAPlan(t *testing.T) {
	upgrades := []*foreign.Upgrade{
		{ObjectMeta: metav1.ObjectMeta{Name: "new"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "running", Labels: map[string]string{"harvesterhci.io/upgradeState": "PreparingRepo"}}},
	}
	for convertsUpgrades, want := range map[bool][]string{false: {"new", "running"}, true: {"running"}} {
		var blocking []string
		for _, finding := range checkBuiltInUpgrades(&snapshot{Request: Request{ConvertsUpgrades: convertsUpgrades}, builtInUpgrades: upgrades}) {
			blocking = append(blocking, finding.Object.Name)
		}
		assert.Equal(t, want, blocking)
	}
}

package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	harvesterv1 "github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/apis/harvesterhci.io/v1beta1"
)

func TestWhichUpgradesStayBuiltIn(t *testing.T) {
	const begun = "status: {conditions: [{type: Completed, status: Unknown}]}\n"
	for content, builtIn := range map[string]bool{
		"{}":  false,
		begun: true,
		begun + "metadata: {annotations: {" + contract.PlanLabel + ": plan}}":     false,
		begun + "metadata: {labels: {harvesterhci.io/upgradeCleanup: Pending}}":   true,
		begun + "metadata: {labels: {harvesterhci.io/upgradeCleanup: Succeeded}}": false,
	} {
		var upgrade harvesterv1.Upgrade
		require.NoError(t, yaml.UnmarshalStrict([]byte(content), &upgrade))
		assert.Equal(t, builtIn, isBuiltIn(&upgrade), content)
	}
}

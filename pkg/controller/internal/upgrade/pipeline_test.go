package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

func TestEachPhaseHasItsWork(t *testing.T) {
	for _, phase := range upgradeplan.Phases {
		assert.Contains(t, workFor, phase.Active, phase.Name)
	}
}

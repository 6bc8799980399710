package profile

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

func TestThePreviewKnowsWhereMediaPinVMs(t *testing.T) {
	for _, line := range append(Lines(), "master") {
		upgrade, _ := ForTarget(line + ".2")
		assert.Equal(t, upgrade.Runs(MediaPinsVMs), vms.MediaPinsIn(line+".2"), line)
	}
}

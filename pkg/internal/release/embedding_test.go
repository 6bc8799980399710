package release

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAClearYesEmbedsTheManager(t *testing.T) {
	for line, embeds := range map[string]bool{
		"upgradeManager: embedded": true, "upgradeManager: ' Embedded '": true, "upgradeManager: true": true,
		"": false, "upgradeManager:": false, "upgradeManager: false": false, "upgradeManager: v2": false, "upgradeManager: {embedded: true}": false,
	} {
		parsed, err := Parse([]byte(releaseFile + line))
		require.NoError(t, err, line)
		assert.Equal(t, embeds, parsed.EmbedsManager(), line)
	}
}

package replicas

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func unplaced(s Storage) Storage {
	s.Volumes[0].Status.Conditions = foreign.Conditions{{Type: "Scheduled", Status: "False", Message: "insufficient storage"}}
	return s
}

func TestWhatAShortVolumeIsTold(t *testing.T) {
	for name, c := range map[string]struct {
		storage              Storage
		message, remedy, not string
	}{
		"rebuilding":       {storage: storage("a b c", 3, "a:RW b:RW c:WO"), remedy: "let Longhorn finish rebuilding; or accept the risk", not: "kubectl delete"},
		"failed":           {storage: storage("a b c", 3, "a:RW b:RW c:ERR"), message: "replica r2 on c has failed", remedy: "kubectl delete replicas.longhorn.io -n longhorn-system r2;"},
		"no place":         {storage: unplaced(storage("a b c", 3, "a:RW b:RW c:ERR")), message: `on c has failed; Longhorn can place no replica, and says "insufficient storage"`, remedy: "waiting will not help"},
		"fewer would do":   {storage: unplaced(storage("a b c", 3, "a:RW b:RW")), remedy: `v --type merge -p '{"spec":{"numberOfReplicas":2}}';`},
		"one would not":    {storage: unplaced(storage("a b c", 3, "a:RW")), remedy: "waiting will not help", not: "numberOfReplicas"},
		"a node is down":   {storage: unplaced(storage("a b c:down", 3, "a:RW b:RW c:ERR")), remedy: "back in service: c;", not: "will not help"},
		"another is down":  {storage: storage("a b c d:down", 3, "a:RW b:RW c:ERR"), remedy: "kubectl delete replicas.longhorn.io", not: "back in service"},
		"its node is down": {storage: storage("a b c:down", 3, "a:RW b:RW c:ERR"), remedy: "back in service: c;", not: "kubectl delete"},
		"never placed":     {storage: unplaced(storage("a b w:witness", 3, "a:RW b:ERR")), remedy: "let Longhorn rebuild it", not: "will not help"},
		"the only replica": {storage: storage("a b c", 1, "a:RW"), remedy: "stop what uses volume v until a is back", not: "accept the risk"},
	} {
		t.Run(name, func(t *testing.T) {
			blockers := c.storage.Blockers("a", nil, nil)
			require.Len(t, blockers, 1)
			assert.Contains(t, blockers[0].Message, c.message)
			assert.Contains(t, blockers[0].Remedy, c.remedy)
			if c.not != "" {
				assert.NotContains(t, blockers[0].Remedy, c.not)
			}
		})
	}
}

func TestWhichLastCopiesHoldADrain(t *testing.T) {
	assert.Empty(t, storage("a b c", 2, "a:RW b:RW").LastCopies("a"))
	assert.Empty(t, storage("a b c", 1, "b:RW").LastCopies("a"))
	assert.Len(t, storage("a b c", 3, "a:RW b:WO c:ERR").LastCopies("a"), 1)
	assert.Len(t, storage("a b:down", 2, "a:RW b:RW").LastCopies("a"), 1)

	const strict = "block-if-contains-last-replica"
	for _, c := range []struct{ state, policy, remedy string }{
		{"attached", LenientDrainPolicy, "stop what uses volume v until a is back; or give it a second replica"},
		{"attached", strict, "until a is back, and let stopped replicas go"},
		{"attached", "always-allow", ""},
		{"detached", LenientDrainPolicy, ""},
		{"detached", strict, `node-drain-policy --type merge -p '{"value":"allow-if-replica-is-stopped"}'`},
	} {
		volume := storage("a b c", 1, "a:RW").Volumes[0]
		volume.Status.State = c.state
		blocker, holds := LastReplica(volume, "a", c.policy)
		assert.Equal(t, c.remedy != "", holds, c)
		assert.Contains(t, blocker.Remedy, c.remedy)
	}
}

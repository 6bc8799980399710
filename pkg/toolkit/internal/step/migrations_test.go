package step

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

func TestEndlessTriesFitTheAnnotationAndCrowdOutNoMove(t *testing.T) {
	const tries, moves = 5000, 250
	r, long := newReport(nil), strings.Repeat("x", 63)
	for i := range tries + moves {
		at := metav1.Unix(int64(1e9+i), 0)
		r.addMigrations([]contract.Migration{{VM: fmt.Sprintf("%s/%063d", long, i), To: long, Started: at, Ended: at, Failed: i < tries}})
	}
	evacuation := r.current().Evacuation
	encoded, err := json.Marshal(evacuation)
	require.NoError(t, err)
	assert.Less(t, len(encoded), maxMigrationBytes)
	assert.Equal(t, tries+moves, len(evacuation.Migrations)+evacuation.Omitted)
	assert.False(t, evacuation.Migrations[moves-1].Failed)
	assert.True(t, evacuation.Migrations[moves].Failed)
}

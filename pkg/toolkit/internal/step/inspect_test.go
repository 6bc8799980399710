package step

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachJoinedErrorIsAFinding(t *testing.T) {
	small, fallback := Finding{Message: "too small", Remedy: "grow it"}, Finding{Remedy: "mend it"}
	assert.Equal(t, []Finding{small, {Message: "garbled", Remedy: "mend it"}},
		findingsIn(errors.Join(fmt.Errorf("measure: %w", small), Permanentf("garbled")), fallback))
}

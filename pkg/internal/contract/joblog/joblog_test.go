package joblog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTailKeepsWholeLastLines(t *testing.T) {
	var tail Tail
	_, _ = fmt.Fprintln(&tail, "line 0")
	assert.Equal(t, "line 0\n", tail.String())

	for i := 1; i <= MostBytes; i++ {
		_, _ = fmt.Fprintln(&tail, "line", i)
	}
	assert.Regexp(t, `^\(earlier lines were not kept\)\nline \d+\n`, tail.String())
	assert.True(t, strings.HasSuffix(tail.String(), fmt.Sprintln("line", MostBytes)))
	assert.InDelta(t, MostBytes, len(tail.String()), 50)
}

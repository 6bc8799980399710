package textutil

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestList(t *testing.T) {
	assert.Equal(t, "a, b", List([]string{"a", "b"}, 2))
	assert.Equal(t, "a, b and 1 more", List([]string{"a", "b", "c"}, 2))
}

func TestTruncateKeepsCharactersWhole(t *testing.T) {
	for most, want := range map[int]string{6: "äöüäöü", 5: "äö...", 2: "..", 0: ""} {
		assert.Equal(t, want, Truncate("äöüäöü", most))
	}
}

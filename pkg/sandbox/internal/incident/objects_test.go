package incident

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatchingContent(t *testing.T) {
	var node object
	require.NoError(t, node.UnmarshalJSON([]byte(`{"kind": "Node", "spec": {"taints": [{"key": "a"}, {"key": "b"}], "count": 1, "none": []}}`)))
	for content, want := range map[string]bool{
		`{"spec": {"taints": [{"key": "b"}, {"key": "a"}]}}`: true,
		`{"spec": {"taints": [{"key": "a"}, {"key": "c"}]}}`: false,
		`{"spec": {"taints": [{"key": "a"}]}}`:               false,
		`{"spec": {"count": 1, "none": [], "absent": null}}`: true,
		`{"spec": {"count": 2}}`:                             false,
		`{"spec": {"taints": null}}`:                         false,
		`{"spec": {"absent": []}}`:                           false,
		`{"status": {"absent": null}}`:                       false,
	} {
		assert.Equal(t, want, matches(&node, json.RawMessage(content)), content)
	}
}

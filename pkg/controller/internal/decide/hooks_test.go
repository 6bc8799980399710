package decide

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestWhichHookToAnswer(t *testing.T) {
	type annotations = map[string]string
	pre, post := rancher.PreHook, rancher.PostHook
	asksPre := annotations{pre.Request: "options"}
	asksPost := annotations{pre.Request: "options", pre.Answer: "options", post.Request: "options"}
	for name, c := range map[string]struct {
		secret   annotations
		progress record.Node
		set      annotations
		remove   []string
	}{
		"nothing unasked":               {progress: record.Node{State: v1beta1.NodePreDrained}},
		"not before the node's turn":    {secret: asksPre},
		"not while its VMs are leaving": {secret: asksPre, progress: record.Node{State: v1beta1.NodePreDraining}},
		"pre once the node is empty":    {secret: asksPre, progress: record.Node{State: v1beta1.NodePreDrained}, set: annotations{pre.Answer: "options"}},
		"not in an interrupted turn":    {secret: asksPre, progress: record.Node{State: v1beta1.NodePreDrained, Interrupted: true}},
		"not by an earlier round":       {secret: asksPre, progress: record.Node{State: v1beta1.NodePostDrained}},
		"pre again for new options": {
			secret: annotations{pre.Request: "new", pre.Answer: "options"}, progress: record.Node{State: v1beta1.NodePreDrained},
			set: annotations{pre.Answer: "new"},
		},
		"not post before the reboot": {secret: asksPost, progress: record.Node{State: v1beta1.NodeWaitingReboot}},
		"post once the node is back": {secret: asksPost, progress: record.Node{State: v1beta1.NodePostDrained}, set: annotations{post.Answer: "options"}},
		"stale answers go":           {secret: annotations{pre.Answer: "options", post.Answer: "options"}, remove: []string{pre.Answer, post.Answer}},
		"and a drain's stale end":    {secret: annotations{foreign.DrainDoneAnnotation: "options"}, remove: []string{foreign.DrainDoneAnnotation}},
		"but not an open drain's":    {secret: annotations{foreign.DrainOptionsAnnotation: "options", foreign.DrainDoneAnnotation: "options"}},
	} {
		t.Run(name, func(t *testing.T) {
			edits := Hooks(annotated(c.secret), c.progress)
			assert.True(t, maps.Equal(c.set, edits.Set), edits.Set)
			assert.Equal(t, c.remove, edits.Remove)
			assert.Equal(t, c.set == nil && c.remove == nil, edits.Empty())
		})
	}
}

package decide

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

// nodesAt reads nodes such as "M1:done w1:asked w2". Those with an M are management nodes.
func nodesAt(text string) (nodes []*Node) {
	for word := range strings.FieldsSeq(text) {
		name, stage, _ := strings.Cut(word, ":")
		has := map[string]string{}
		n := &Node{Object: &corev1.Node{}, Secret: annotated(has), Observation: nodestate.Observation{Name: name, Tier: rancher.Worker}}
		if name[0] == 'M' {
			n.Tier, n.Etcd = rancher.Etcd, true
		}
		if stage == "promoted" {
			n.Tier = rancher.Etcd
		}
		n.Progress.State = map[string]v1beta1.NodeState{
			"drained": v1beta1.NodePreDrained, "withdrawn": v1beta1.NodePreDrained, "rebooting": v1beta1.NodeWaitingReboot,
			"back": v1beta1.NodePostDrained, "done": v1beta1.NodePostDrained, "interrupted": v1beta1.NodePreDrained,
			"again": v1beta1.NodePostDrained,
		}[stage]
		n.Progress.Interrupted, n.PreRequested = stage == "interrupted", stage == "again"
		switch stage {
		case "rebooting", "back", "passed":
			has[foreign.PostDrainAnnotation] = "options"
			fallthrough
		case "asked", "again", "drained":
			has[foreign.PreDrainAnnotation] = "options"
			fallthrough
		case "marked":
			has[foreign.DrainOptionsAnnotation] = "options"
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func TestCandidates(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, order, paused string
		allowed              int
		want                 string
	}{
		"management nodes first, and alone":   {nodes: "w1 M2 M1:done", order: "w1", allowed: 3, want: "M2"},
		"none until the last is uncordoned":   {nodes: "M1:back w1", allowed: 3},
		"no management node beside a worker":  {nodes: "M1 w1:asked", allowed: 3},
		"the listed workers first":            {nodes: "M1:done w1 w2 w3", order: "w3 w2", allowed: 1, want: "w3 w2 w1"},
		"a marked worker counts as away":      {nodes: "w1:marked w2:rebooting w3", allowed: 2},
		"beside others":                       {nodes: "w1:done w2:rebooting w3", allowed: 2, want: "w3"},
		"a paused node holds up those behind": {nodes: "w1 w2 w3 w4", order: "w4", paused: "w2", allowed: 4, want: "w4 w1"},
		"a paused first node is to be named":  {nodes: "w1 w2", paused: "w1", allowed: 2, want: "w1"},
		"also once it is marked":              {nodes: "w1 w2:marked w3", paused: "w2", allowed: 3, want: "w1"},
		"or left by an earlier plan":          {nodes: "w1:interrupted w2", paused: "w1", allowed: 2},
		"or asked for a second time":          {nodes: "w1:again w2", paused: "w1", allowed: 2},
		"but not in mid-turn":                 {nodes: "w1:drained w2", paused: "w1", allowed: 2, want: "w2"},
	} {
		plan := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{
			NodeUpgradeOption: &v1beta1.NodeUpgradeOption{Order: strings.Fields(c.order), PauseNodes: strings.Fields(c.paused)},
		}}
		var got []string
		for _, n := range NewCourse(plan, nodesAt(c.nodes)).Candidates(plan, c.allowed) {
			got = append(got, n.Name)
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

func TestWhenRancherIsPaused(t *testing.T) {
	const always, never, asItIs = "always", "never", "as it is"
	for nodes, want := range map[string]string{
		"M1:done w1":                 always,
		"M1:rebooting w1":            always,
		"w1:back w2:rebooting w3":    always,
		"w1:rebooting w2:drained w3": never,
		"w1:asked w2":                never,
		"w1:passed w2":               never,
		"M1:done w1:promoted w2":     never,
		"w1:withdrawn w2":            never,
		"w1:done w2:rebooting":       never,
		"w1:done w2:done":            never,
		"w1:rebooting w2:marked w3":  asItIs,
	} {
		course := NewCourse(&v1beta1.UpgradePlan{}, nodesAt(nodes))
		assert.Equal(t, want == always, course.Pauses(false), "%s, while it runs", nodes)
		assert.Equal(t, want != never, course.Pauses(true), "%s, while it is paused", nodes)
	}
}

func TestOnlyAMarkThatWaitsForUsIsMade(t *testing.T) {
	const pre, post = `"preDrainHooks":[{"annotation":"` + contract.PreHookAnnotation + `"}]`, `"postDrainHooks":[{"annotation":"` + contract.PostHookAnnotation + `"}]`
	n := nodesAt("w1")[0]
	for text, usable := range map[string]bool{"{" + post + "," + pre + "}": true, "{" + post + "}": false, "{" + pre + "}": false, `{"enabled":true}`: false, "{": false} {
		n.Secret.Annotations[foreign.DrainOptionsAnnotation] = text
		assert.Equal(t, usable, n.DrainOptions() == text, text)
	}
	assert.True(t, n.Markable())
	n.Secret.Annotations[contract.PreHookAnnotation] = "left over"
	assert.False(t, n.Markable())
	assert.False(t, nodesAt("M1")[0].Markable())
}

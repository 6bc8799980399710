package rancher

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestWillDrain(t *testing.T) {
	const source, target = "v1.33.5+rke2r1", "v1.34.3+rke2r1"
	plan := func(tag, hash string) string {
		return fmt.Sprintf(`{"instructions":[{"name":"other"},{"name":"install","image":"mirror:5000/rancher/system-agent-installer-rke2:%s",`+
			`"env":["RESTART_STAMP=1","DRAIN_HASH=%s"]}]}`, tag, hash)
	}
	old, unhashed, given := plan("v1.33.5-rke2r1", "a"), plan("v1.33.5-rke2r1", ""), plan("v1.34.3-rke2r1", "b")
	for name, c := range map[string]struct {
		plan, applied, kubelet string
		want                   bool
	}{
		"the old plan":                  {old, old, source, true},
		"the same RKE2 as the target":   {given, given, target, true},
		"no drain hash":                 {old, unhashed, source, false},
		"the new plan is out":           {given, old, source, false},
		"a held agent has reported it":  {given, given, source, false},
		"a format that we do not know":  {"H4sI", "H4sI", source, false},
		"nothing has ever been applied": {old, "", source, false},
	} {
		secret, node := &corev1.Secret{Data: map[string][]byte{"plan": []byte(c.plan), "appliedPlan": []byte(c.applied)}}, &corev1.Node{}
		node.Status.NodeInfo.KubeletVersion = c.kubelet
		assert.Equal(t, c.want, WillDrain(secret, node, target), name)
	}
}

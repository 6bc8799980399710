package rancher

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// instruction is a step of a node's plan. The image's tag is RKE2's version, with a dash for the plus.
type instruction struct {
	Name, Image string
	Env         []string
}

func installOf(plan []byte) instruction {
	var parsed struct{ Instructions []instruction }
	_ = json.Unmarshal(plan, &parsed) // One that cannot be read installs nothing.
	for _, step := range parsed.Instructions {
		if step.Name == "install" {
			return step
		}
	}
	return instruction{}
}

// WillDrain reports whether the planner will hold a node's new plan back until it is drained. It will not if the applied plan
// has no drain hash, nor if it has given out that plan already. The Secret must have its data.
func WillDrain(secret *corev1.Secret, node *corev1.Node, kubernetes string) bool {
	hashed := slices.ContainsFunc(installOf(secret.Data["appliedPlan"]).Env, func(variable string) bool {
		hash, found := strings.CutPrefix(variable, "DRAIN_HASH=")
		return found && hash != ""
	})
	onTarget := strings.HasSuffix(installOf(secret.Data["plan"]).Image, ":"+strings.ReplaceAll(kubernetes, "+", "-"))
	// Two releases may have the same RKE2, and then the old plan has the target's too.
	return hashed && (!onTarget || foreign.RunsKubelet(node, kubernetes))
}

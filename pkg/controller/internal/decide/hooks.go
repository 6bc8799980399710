package decide

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

// HookEdits are changes to a machine-plan Secret's annotations.
type HookEdits struct {
	Set    map[string]string
	Remove []string
}

// Empty reports whether there is nothing to change.
func (e HookEdits) Empty() bool { return len(e.Set)+len(e.Remove) == 0 }

// Hooks returns the answers that a node's progress has earned (safety rule 3), and the stale ones to remove.
func Hooks(secret *metav1.PartialObjectMetadata, progress record.Node) HookEdits {
	edits := HookEdits{Set: map[string]string{}, Remove: rancher.StaleAnswers(secret)}
	consider := func(hook rancher.Hook, earned bool) {
		if hook.Pending(secret) && earned {
			edits.Set[hook.Answer] = secret.Annotations[hook.Request]
		}
	}
	consider(rancher.PreHook, nodestate.MayAnswerPre(progress))
	consider(rancher.PostHook, nodestate.MayAnswerPost(progress))
	return edits
}

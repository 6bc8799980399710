package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// KeptForResume names what a failed plan leaves in place for the next one, the record first.
// paused says whether it leaves Rancher paused.
func (e Explainer) KeptForResume(paused bool) (blockers []v1beta1.Blocker) {
	target := cmp.Or(e.Record.Release, &v1beta1.ReleaseMetadata{Harvester: "the same release"}).Harvester
	add := func(object v1beta1.ObjectReference, message string) {
		blockers = append(blockers, v1beta1.Blocker{
			Reason: reasons.HeldForResume, Object: object, Message: message,
			Remedy: "create a new plan to " + target + ", which finishes the upgrade: kubectl upgradeplan retry",
		})
	}
	add(kube.ConfigMaps.Ref(contract.HarvesterNamespace, record.Name), "the record of the unfinished upgrade")
	for _, node := range e.Cluster.ManagedNodes() {
		if rancher.KeepsCordoned(e.Cluster.MachinePlanOf(node)) {
			add(kube.Nodes.Ref("", node.Name), "it stays cordoned")
		}
	}
	add(foreign.Images.Ref(contract.HarvesterNamespace, e.Record.Image), "the ISO")
	add(kube.Deployments.Ref(contract.HarvesterNamespace, e.Record.Repo), "the repo")
	if e.Record.Steps[record.StepManifestsTouched] {
		add(v1beta1.ObjectReference{Kind: kube.Nodes.Kind}, "the file that keeps RKE2 from upgrading Multus, on the management nodes")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Record.Saved)) {
		switch saved := e.Record.Saved[name]; {
		case name != decide.SavedPause:
			add(saved.Ref(), strings.Join(saved.Path, ".")+" has not been put back")
		case paused:
			add(saved.Ref(), PauseCost)
		}
	}
	return blockers
}

// RestoreCommand returns the command that puts a saved value back. The value must be no object, which a merge would not replace.
func RestoreCommand(saved record.SavedField) string {
	patch := cmp.Or(saved.Value, "null")
	for _, key := range slices.Backward(saved.Path) {
		patch = fmt.Sprintf("{%q:%s}", key, patch)
	}
	return fmt.Sprintf("kubectl patch %s.%s %s -n %s --type merge -p '%s'", saved.Resource, saved.Group, saved.Name, saved.Namespace, patch)
}

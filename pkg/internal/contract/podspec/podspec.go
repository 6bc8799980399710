// Package podspec builds the objects that run the toolkit.
package podspec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// hostMount is where our Jobs and system-upgrade-controller's alike mount the host's root.
const hostMount = "/host"

// Upgrade is what every toolkit pod is told.
type Upgrade struct {
	PlanName string
	PlanUID  types.UID
	// ID is the record's.
	ID             string
	Image          string
	RepoURL        string
	Source, Target string
}

// Owner refers to the plan.
func (u Upgrade) Owner() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: kube.UpgradePlans.TypeMeta().APIVersion, Kind: kube.UpgradePlans.Kind,
		Name: u.PlanName, UID: u.PlanUID, Controller: ptr.To(true),
	}
}

func (u Upgrade) meta(namespace, name, component string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       namespace,
		Name:            name,
		Labels:          contract.Labels(u.PlanName, component),
		OwnerReferences: []metav1.OwnerReference{u.Owner()},
	}
}

func (u Upgrade) env(work string, extra ...corev1.EnvVar) []corev1.EnvVar {
	return append([]corev1.EnvVar{
		{Name: contract.EnvPlanName, Value: u.PlanName},
		{Name: contract.EnvPlanUID, Value: string(u.PlanUID)},
		{Name: contract.EnvWork, Value: work},
		{Name: contract.EnvUpgradeID, Value: u.ID},
		{Name: contract.EnvRepoURL, Value: u.RepoURL},
		Literal(contract.EnvSourceVersion, u.Source),
		Literal(contract.EnvTargetVersion, u.Target),
		podField(contract.EnvPodName, "metadata.name"),
		podField(contract.EnvPodNamespace, "metadata.namespace"),
		podField(contract.EnvJobName, "metadata.labels['batch.kubernetes.io/job-name']"),
	}, extra...)
}

// Literal is a variable whose value the kubelet must not expand.
func Literal(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: escape(value)}
}

func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func podField(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

// everywhere lets a pod that belongs on one node run there, whatever its taints.
var everywhere = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

// hostPlanDeadline is generous because spinning disks take far longer to preload than the
// 15 minutes that system-upgrade-controller allows by default.
const hostPlanDeadline = 3 * 60 * 60

// HostPlan runs the toolkit with the given arguments once on every managed node, so many at a time.
func (u Upgrade) HostPlan(component string, concurrency int, args []string, env ...corev1.EnvVar) *foreign.Plan {
	return &foreign.Plan{
		TypeMeta:   foreign.Plans.TypeMeta(),
		ObjectMeta: u.meta(contract.RancherNamespace, contract.ChildName(u.PlanName, component), component),
		Spec: foreign.PlanSpec{
			// A Plan with no concurrency selects no node and calls itself complete.
			Concurrency:           int64(max(1, concurrency)),
			JobActiveDeadlineSecs: ptr.To[int64](hostPlanDeadline),
			NodeSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{foreign.ManagedLabel: "true"}},
			ServiceAccountName:    contract.HostServiceAccount,
			// Nodes keep their mark for ever, so a version that an earlier plan of the same name
			// had used would count as done.
			Version:     string(u.PlanUID),
			Tolerations: everywhere,
			Upgrade: foreign.PlanContainer{
				Image:   u.Image,
				Command: []string{contract.ToolkitProgram},
				Args:    args,
				Env: append(u.env(component,
					podField(contract.EnvNodeName, "spec.nodeName"),
					corev1.EnvVar{Name: contract.EnvHostRoot, Value: hostMount},
				), env...),
			},
		},
	}
}

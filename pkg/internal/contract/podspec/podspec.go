// Package podspec builds the objects that run the toolkit.
package podspec

import (
	"strconv"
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

// Builder holds what every toolkit pod of a plan is told, and builds the objects that run those pods.
type Builder struct {
	PlanName string
	PlanUID  types.UID
	// ID is the record's.
	ID             string
	Image          string
	RepoURL        string
	Source, Target string
	// Repeat counts how often the work has been done before in this plan. It keeps the names apart.
	Repeat int
}

func (b Builder) nameOf(component string) string {
	if b.Repeat > 0 {
		return contract.ChildName(b.PlanName, component, strconv.Itoa(b.Repeat+1))
	}
	return contract.ChildName(b.PlanName, component)
}

// Owner refers to the plan.
func (b Builder) Owner() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: kube.UpgradePlans.TypeMeta().APIVersion, Kind: kube.UpgradePlans.Kind,
		Name: b.PlanName, UID: b.PlanUID, Controller: ptr.To(true),
	}
}

func (b Builder) meta(namespace, name, component string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       namespace,
		Name:            name,
		Labels:          contract.Labels(b.PlanName, component),
		OwnerReferences: []metav1.OwnerReference{b.Owner()},
	}
}

func (b Builder) env(work string, extra ...corev1.EnvVar) []corev1.EnvVar {
	return append([]corev1.EnvVar{
		{Name: contract.EnvPlanName, Value: b.PlanName},
		{Name: contract.EnvPlanUID, Value: string(b.PlanUID)},
		{Name: contract.EnvWork, Value: work},
		{Name: contract.EnvUpgradeID, Value: b.ID},
		{Name: contract.EnvRepoURL, Value: b.RepoURL},
		Literal(contract.EnvSourceVersion, b.Source),
		Literal(contract.EnvTargetVersion, b.Target),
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

// sucPlanDeadline is generous because spinning disks take far longer to preload than the
// 15 minutes that system-upgrade-controller allows by default.
const sucPlanDeadline = 3 * 60 * 60

// SUCPlan runs the toolkit with the given arguments once on every managed node, so many at a time.
func (b Builder) SUCPlan(component string, concurrency int, args []string, env ...corev1.EnvVar) *foreign.SUCPlan {
	return &foreign.SUCPlan{
		TypeMeta:   foreign.SUCPlans.TypeMeta(),
		ObjectMeta: b.meta(contract.RancherNamespace, b.nameOf(component), component),
		Spec: foreign.SUCPlanSpec{
			// A Plan with no concurrency selects no node and calls itself complete.
			Concurrency:           int64(max(1, concurrency)),
			JobActiveDeadlineSecs: ptr.To[int64](sucPlanDeadline),
			NodeSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{foreign.ManagedLabel: "true"}},
			ServiceAccountName:    contract.HostServiceAccount,
			// Nodes keep their mark for ever, so a version that an earlier plan of the same name
			// had used would count as done.
			Version:     string(b.PlanUID),
			Tolerations: everywhere,
			Upgrade: foreign.SUCPlanContainer{
				Image:   b.Image,
				Command: []string{contract.ToolkitProgram},
				Args:    args,
				Env: append(b.env(component,
					podField(contract.EnvNodeName, "spec.nodeName"),
					corev1.EnvVar{Name: contract.EnvHostRoot, Value: hostMount},
				), env...),
			},
		},
	}
}

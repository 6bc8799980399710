package foreign

import (
	"encoding/json"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/capacity"
)

// PodLoads are the pods, read as PodLoad.
var PodLoads = kube.Kind[PodLoad](kube.Pods)

const (
	launcherLabel, launcher = "kubevirt.io", "virt-launcher"

	// Launchers selects the pods that VMs run in, and NoLaunchers all others.
	Launchers   = launcherLabel + "=" + launcher
	NoLaunchers = launcherLabel + "!=" + launcher
	// LivePods is the field selector for pods that take room.
	LivePods = "status.phase!=Succeeded,status.phase!=Failed"
	// MigrationLabel carries a migration's UID on its target pod, also once the VM runs there.
	MigrationLabel = "kubevirt.io/migrationJobUID"
)

// PodLoad is what the scheduler makes of a pod: little enough to keep by the thousand.
type PodLoad struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Node             string
	Ended            bool
	Requests, Limits capacity.Room

	// The rest is set only for a launcher pod. VM names its VMI.
	VM        string
	Migration types.UID
	Rules     SharedRules
}

// NodeRules say which nodes a pod may run on.
type NodeRules struct {
	Selector    map[string]string
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
}

// SharedRules are NodeRules that are held once however many pods have them, and can be compared.
type SharedRules struct{ encoded unique.Handle[string] }

// ShareRules takes the rules out of the parts of a pod's or a VMI's spec.
func ShareRules(selector map[string]string, affinity *corev1.NodeAffinity, tolerations []corev1.Toleration) SharedRules {
	rules := NodeRules{Selector: selector, Tolerations: tolerations}
	if affinity != nil {
		rules.Affinity = affinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	encoded, _ := json.Marshal(rules) // Strings and numbers cannot fail.
	return SharedRules{unique.Make(string(encoded))}
}

// Get returns a copy of the rules. The zero value has none.
func (s SharedRules) Get() (rules NodeRules) {
	if s != (SharedRules{}) {
		_ = json.Unmarshal([]byte(s.encoded.Value()), &rules) // ShareRules wrote it.
	}
	return rules
}

type containerLoad struct {
	RestartPolicy corev1.ContainerRestartPolicy
	Resources     corev1.ResourceRequirements
}

type podLoadSpec struct {
	NodeName                   string
	NodeSelector               map[string]string
	Affinity                   struct{ NodeAffinity *corev1.NodeAffinity }
	Tolerations                []corev1.Toleration
	InitContainers, Containers []containerLoad
	Overhead                   corev1.ResourceList
}

// UnmarshalJSON reads a whole pod.
func (p *PodLoad) UnmarshalJSON(document []byte) error {
	var pod struct {
		Metadata struct {
			Namespace, Name, ResourceVersion string
			CreationTimestamp                metav1.Time
			Labels                           map[string]string
			OwnerReferences                  []struct{ Kind, Name string }
		}
		Spec   podLoadSpec
		Status struct{ Phase corev1.PodPhase }
	}
	if err := json.Unmarshal(document, &pod); err != nil {
		return err
	}
	meta, spec := pod.Metadata, pod.Spec
	*p = PodLoad{
		ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion, CreationTimestamp: meta.CreationTimestamp},
		Node:       spec.NodeName,
		Ended:      pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Requests:   spec.total(func(c containerLoad) corev1.ResourceList { return c.Resources.Requests }),
		Limits:     spec.total(func(c containerLoad) corev1.ResourceList { return c.Resources.Limits }),
	}
	for _, owner := range meta.OwnerReferences {
		if owner.Kind == VMIs.Kind && meta.Labels[launcherLabel] == launcher {
			p.VM, p.Migration = owner.Name, types.UID(meta.Labels[MigrationLabel])
			p.Rules = ShareRules(spec.NodeSelector, spec.Affinity.NodeAffinity, spec.Tolerations)
		}
	}
	return nil
}

// total counts as the scheduler does: an init container runs alone, but for the sidecars before it.
func (s podLoadSpec) total(part func(containerLoad) corev1.ResourceList) capacity.Room {
	var running, starting capacity.Room
	for _, container := range s.InitContainers {
		with := running.Plus(capacity.Of(part(container)))
		starting = starting.Max(with)
		if container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = with
		}
	}
	for _, container := range s.Containers {
		running = running.Plus(capacity.Of(part(container)))
	}
	return running.Max(starting).Plus(capacity.Of(s.Overhead))
}

// DeepCopyObject implements runtime.Object. A PodLoad holds no map or slice.
func (p *PodLoad) DeepCopyObject() runtime.Object {
	clone := *p
	return &clone
}

// PodLoadList is a list of PodLoad objects.
type PodLoadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodLoad `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *PodLoadList) DeepCopyObject() runtime.Object {
	return &PodLoadList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: append([]PodLoad(nil), l.Items...)}
}

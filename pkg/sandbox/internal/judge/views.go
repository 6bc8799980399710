package judge

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// present is the view of a kind of which only the existence counts.
type present struct{}

type conditions []struct{ Type, Status string }

func (c conditions) are(conditionType, status string) bool {
	return slices.Contains(c, struct{ Type, Status string }{conditionType, status})
}

type plan struct {
	Metadata struct {
		Annotations struct {
			Waived      string  `json:"management.harvesterhci.io/waive-volumes"`
			Released    string  `json:"management.harvesterhci.io/release-vms"`
			Abort       string  `json:"management.harvesterhci.io/abort"`
			Paused      string  `json:"management.harvesterhci.io/paused"`
			PausedNodes *string `json:"management.harvesterhci.io/paused-nodes"`
			PauseMap    string  `json:"harvesterhci.io/node-upgrade-pause-map"`
		}
	}
	Spec struct {
		RestoreVM         *bool
		PrepareOnly       bool
		NodeUpgradeOption struct {
			PauseNodes     []string
			MaxUnavailable *intstr.IntOrString
			Window         *window
		}
	}
	Status struct {
		CurrentPhase              string
		Conditions                conditions
		PhaseTransitionTimestamps []struct{ Phase, PhaseTransitionTimestamp string }
		NodeUpgradeStatuses       map[string]struct{ State string }
		Blockers                  []struct{ Object struct{ Kind string } }
		Orders                    orders
		StoppedVMs                []struct{ Namespace, Name string }
	}
}

func (p *plan) names(vm string) bool {
	return slices.ContainsFunc(p.Status.StoppedVMs, func(listed struct{ Namespace, Name string }) bool {
		return keyOf(listed.Namespace, listed.Name) == vm
	})
}

// words splits an annotation that holds a list.
func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

var phaseOrder = []string{
	"", "Initializing", "Initialized", "ISODownloading", "ISODownloaded", "RepoCreating", "RepoCreated",
	"MetadataPopulating", "MetadataPopulated", "ImagePreloading", "ImagePreloaded", "ClusterUpgrading",
	"ClusterUpgraded", "NodeUpgrading", "NodeUpgraded", "CleaningUp", "CleanedUp", "Succeeded",
}

// reached reports whether the plan is in a phase or a later one. A failed plan is in none.
func (p *plan) reached(phase string) bool {
	return slices.Index(phaseOrder, p.Status.CurrentPhase) >= slices.Index(phaseOrder, phase)
}

func (p *plan) ended() bool {
	return p.Status.CurrentPhase == "Succeeded" || p.Status.CurrentPhase == "Failed"
}

// finished reports whether the plan has ended and says that it has cleaned up.
func (p *plan) finished() bool { return p.ended() && p.Status.Conditions.are("Available", "False") }

// configMap is the record, or a list of stopped VMs. Of the history, which no rule reads, it has nothing.
type configMap struct {
	Data struct {
		Record *record `json:"record.json"`
	}
}

type record struct {
	ID   string
	Plan struct {
		Name string
		UID  types.UID
	}
	Release struct{ Harvester, OS, Kubernetes string }
	Saved   map[string]savedField
	Nodes   map[string]struct {
		State string
		Round int
	}
	StoppedVMs map[string][]string
}

func (r *record) lists(vm string) bool {
	return r != nil && slices.ContainsFunc(slices.Collect(maps.Values(r.StoppedVMs)), func(vms []string) bool { return slices.Contains(vms, vm) })
}

type savedField struct {
	Resource, Namespace, Name string
	Path                      []string
	Value                     string
}

// UnmarshalText reads the record out of the text that its ConfigMap holds. A garbled record says
// nothing, so it excuses nothing.
func (r *record) UnmarshalText(text []byte) error {
	type fields record
	_ = json.Unmarshal(text, (*fields)(r))
	return nil
}

type node struct {
	Metadata struct {
		Labels      map[string]string
		Annotations struct {
			Machine string `json:"cluster.x-k8s.io/machine"`
		}
	}
	Spec   struct{ Taints []corev1.Taint }
	Status struct {
		Conditions conditions
		NodeInfo   struct{ BootID, OSImage, KubeletVersion string }
	}
}

func (n *node) ready() bool   { return n.Status.Conditions.are("Ready", "True") }
func (n *node) managed() bool { return n.Metadata.Labels["harvesterhci.io/managed"] == "true" }

func (n *node) hostsVMs() bool {
	_, witness := n.Metadata.Labels["node-role.harvesterhci.io/witness"]
	return n.managed() && !witness
}

func (n *node) etcdMember() bool {
	_, member := n.Metadata.Labels["node-role.kubernetes.io/etcd"]
	return member
}

// machinePlan is the Secret on which Rancher and the manager talk about one node.
type machinePlan struct {
	Metadata struct {
		Labels struct {
			Machine string `json:"rke.cattle.io/machine-name"`
		}
		Annotations struct {
			DrainOptions string `json:"rke.cattle.io/drain-options"`
			PreDrain     string `json:"rke.cattle.io/pre-drain"`
			PostDrain    string `json:"rke.cattle.io/post-drain"`
			PreHook      string `json:"management.harvesterhci.io/pre-hook"`
			PostHook     string `json:"management.harvesterhci.io/post-hook"`
		}
	}
}

// hook is Rancher's request and the answer to it.
type hook struct{ request, answer string }

func (h hook) approved() bool { return h.request != "" && h.answer == h.request }
func (h hook) pending() bool  { return h.request != "" && h.answer != h.request }

func (m *machinePlan) preHook() hook {
	return hook{m.Metadata.Annotations.PreDrain, m.Metadata.Annotations.PreHook}
}

func (m *machinePlan) postHook() hook {
	return hook{m.Metadata.Annotations.PostDrain, m.Metadata.Annotations.PostHook}
}

// busy reports whether Rancher is working on the node.
func (m *machinePlan) busy() bool {
	said := m.Metadata.Annotations
	return said.DrainOptions != "" || said.PreDrain != "" || said.PostDrain != ""
}

type job struct {
	Metadata struct {
		Labels struct {
			Component string `json:"management.harvesterhci.io/upgrade-component"`
			Type      string `json:"management.harvesterhci.io/job-type"`
		}
		Annotations struct {
			Node   string    `json:"management.harvesterhci.io/node"`
			Report jobReport `json:"management.harvesterhci.io/report"`
		}
	}
	Status struct {
		Succeeded  int
		Conditions conditions
	}
}

type jobReport struct{ Reboot string }

// UnmarshalText reads a report out of its annotation. A garbled one says nothing.
func (r *jobReport) UnmarshalText(text []byte) error {
	type fields jobReport
	_ = json.Unmarshal(text, (*fields)(r))
	return nil
}

func (j *job) node() string    { return j.Metadata.Annotations.Node }
func (j *job) complete() bool  { return j.Status.Conditions.are("Complete", "True") }
func (j *job) succeeded() bool { return j.Status.Succeeded > 0 || j.complete() }
func (j *job) evacuates() bool { return j.Metadata.Labels.Type == "pre-drain" }

func (j *job) upgradesCluster() bool { return j.Metadata.Labels.Component == "cluster-upgrade" }

func (j *job) upgradesOS() bool {
	return j.Metadata.Labels.Type == "post-drain" || j.Metadata.Labels.Type == "single-node-upgrade"
}

type cluster struct {
	Spec struct {
		KubernetesVersion string
		RKEConfig         struct {
			ProvisionGeneration int
			UpgradeStrategy     json.RawMessage
		}
	}
}

// hasHooks reports whether Rancher will ask the manager before and after draining any node.
func (c *cluster) hasHooks() bool {
	type hooks []struct{ Annotation string }
	type drainOptions struct{ PreDrainHooks, PostDrainHooks hooks }
	var strategy struct{ ControlPlaneDrainOptions, WorkerDrainOptions drainOptions }
	_ = json.Unmarshal(c.Spec.RKEConfig.UpgradeStrategy, &strategy)
	names := func(list hooks, hook string) bool {
		return slices.Contains(list, struct{ Annotation string }{"management.harvesterhci.io/" + hook})
	}
	hooked := func(o drainOptions) bool {
		return names(o.PreDrainHooks, "pre-hook") && names(o.PostDrainHooks, "post-hook")
	}
	return hooked(strategy.ControlPlaneDrainOptions) && hooked(strategy.WorkerDrainOptions)
}

type controlPlane struct {
	Metadata struct {
		Generation  int64
		Annotations map[string]string
	}
	Spec   rolloutSpec
	Status struct {
		ObservedGeneration int64
		AppliedSpec        rolloutSpec
		Conditions         []struct{ Type, Message string }
	}
}

type rolloutSpec struct {
	KubernetesVersion   string
	ProvisionGeneration int
}

// delivered gives the spec whose plans every node runs. A planner that has only a complaint about a
// Machine left has been through all the nodes, but does not note that in appliedSpec.
func (c *controlPlane) delivered() rolloutSpec {
	for _, condition := range c.Status.Conditions {
		if condition.Type == "Ready" && strings.Contains(condition.Message, " machine(s) ") && c.Status.ObservedGeneration == c.Metadata.Generation {
			return c.Spec
		}
	}
	return c.Status.AppliedSpec
}

type managedChart struct {
	Spec struct {
		Paused bool
		Values struct {
			KubeVirt struct {
				Spec struct {
					WorkloadUpdateStrategy struct{ WorkloadUpdateMethods json.RawMessage }
				}
			}
		}
	}
}

type addon struct{ Spec struct{ Enabled bool } }

type backupSchedule struct{ Spec struct{ Suspend bool } }

type setting struct{ Value string }

type builtInUpgrade struct {
	Metadata struct {
		Labels struct {
			State string `json:"harvesterhci.io/upgradeState"`
		}
		Annotations struct {
			// Plan is set on an Upgrade that only shows a plan's progress.
			Plan string `json:"management.harvesterhci.io/upgrade-plan"`
		}
	}
}

func (u *builtInUpgrade) running() bool {
	return u != nil && u.Metadata.Annotations.Plan == "" && u.Metadata.Labels.State != "Succeeded" && u.Metadata.Labels.State != "Failed"
}

type volume struct {
	Spec   struct{ NumberOfReplicas int }
	Status struct{ State string }
}

type engine struct {
	Metadata struct {
		Labels struct {
			Volume string `json:"longhornvolume"`
		}
	}
	Status struct {
		CurrentState   string
		ReplicaModeMap map[string]string
	}
}

type replica struct {
	Spec struct{ VolumeName, NodeID, FailedAt string }
}

type virtualMachine struct {
	Metadata struct {
		Annotations struct {
			// OverQuota is set when it is Harvester that halts the VM.
			OverQuota string `json:"harvesterhci.io/insufficient-resource-quota"`
		}
	}
	Spec   struct{ RunStrategy string }
	Status struct{ StateChangeRequests []struct{ Action string } }
}

func (v *virtualMachine) halted() bool { return v.Spec.RunStrategy == "Halted" }

// stopRequested is false for a restart, which is a stop and a start.
func (v *virtualMachine) stopRequested() bool {
	requests := v.Status.StateChangeRequests
	return len(requests) == 1 && requests[0].Action == "Stop"
}

// instance is a running VM.
type instance struct {
	Spec struct {
		EvictionStrategy string
		NodeSelector     map[string]string
		Affinity         corev1.Affinity
		Tolerations      []corev1.Toleration
		Volumes          []struct{ ContainerDisk *present }
		Domain           struct {
			Devices struct {
				HostDevices, GPUs []present
				Disks             []struct{ CDROM *present }
			}
		}
	}
	Status struct {
		Phase, NodeName string
		Conditions      conditions
		MigrationState  struct{ FailureReason string }
	}
}

func (i *instance) running() bool { return i != nil && i.Status.Phase == "Running" }

func (i *instance) paused() bool { return i.Status.Conditions.are("Paused", "True") }

// nameOf drops the namespace from a key.
func nameOf(key string) string { return key[strings.IndexByte(key, '/')+1:] }

package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func at(minutes int) *metav1.Time {
	return ptr.To(metav1.Date(2026, time.May, 2, 22, minutes, 0, 0, time.UTC))
}

// story is a plan in a made-up state.
type story struct {
	plan *v1beta1.UpgradePlan
	progress.Evidence
}

// midway has one node of four done, in 14 minutes with its reboot.
func midway() *story {
	s := &story{plan: &v1beta1.UpgradePlan{
		ObjectMeta: metav1.ObjectMeta{Name: "hvst-upgrade-x7k2p", UID: "plan", CreationTimestamp: *at(0)},
		Spec:       v1beta1.UpgradePlanSpec{Version: "v1.8.0"},
		Status:     v1beta1.UpgradePlanStatus{PreviousVersion: "v1.7.1", NodeUpgradeStatuses: map[string]v1beta1.NodeUpgradeStatus{}},
	}}
	minutes := []int{0, 1, 7, 8, 8, 19, 35}
	for i, phase := range []v1beta1.Phase{"Initializing", "ISODownloading", "RepoCreating", "MetadataPopulating", "ImagePreloading", "ClusterUpgrading", "NodeUpgrading"} {
		s.enter(phase, minutes[i])
	}
	for _, node := range []string{"node-2", "node-3", "node-10"} {
		s.state(node, v1beta1.NodeImagePreloaded)
	}
	s.upgrade("node-1", 36, 50)
	return s
}

func (s *story) enter(phase v1beta1.Phase, minute int) {
	status := &s.plan.Status
	status.CurrentPhase = phase
	status.PhaseTransitionTimestamps = append(status.PhaseTransitionTimestamps, v1beta1.PhaseTransitionTimestamp{Phase: phase, PhaseTransitionTimestamp: *at(minute)})
}

func (s *story) state(node string, state v1beta1.NodeState) {
	s.plan.Status.NodeUpgradeStatuses[node] = v1beta1.NodeUpgradeStatus{State: state}
}

func (s *story) condition(conditionType string, status metav1.ConditionStatus, message string) {
	s.plan.Status.Conditions = append(s.plan.Status.Conditions,
		metav1.Condition{Type: conditionType, Status: status, Reason: "MadeUp", Message: message, LastTransitionTime: *at(0)})
}

func (s *story) end(phase v1beta1.Phase, minute int) {
	s.enter(phase, minute)
	s.condition(v1beta1.ConditionAvailable, metav1.ConditionFalse, "")
}

func (s *story) job(jobType contract.JobType, node string, started, completed *metav1.Time) {
	s.Jobs = append(s.Jobs, &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name:            contract.NodeJobName(s.plan.Name, jobType, node, 0),
			OwnerReferences: []metav1.OwnerReference{{UID: s.plan.UID, Controller: ptr.To(true)}},
		},
		Status: batchv1.JobStatus{StartTime: started, CompletionTime: completed},
	})
}

func (s *story) upgrade(node string, began, back int) {
	s.state(node, v1beta1.NodePostDrained)
	s.job(contract.PreDrain, node, at(began), at(began+2))
	s.job(contract.PostDrain, node, at(began+4), at(back-5))
	s.Nodes = append(s.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: *at(back)}},
	}})
}

func (s *story) drain(node string) {
	s.state(node, v1beta1.NodePreDraining)
	s.job(contract.PreDrain, node, at(51), nil)
	s.plan.Status.Blockers = []v1beta1.Blocker{{
		Reason: "VMMigrating", Node: node, Since: at(52), Object: v1beta1.ObjectReference{Kind: "VirtualMachineInstance", Namespace: "default", Name: "db"},
		Message: "the VM is being migrated to node-1, and writes to its memory faster than the network carries it away",
		Remedy:  "lower the VM's load, or shut it down",
	}}
}

func (s *story) reboot(message, remedy string) {
	s.drain("node-2")
	s.state("node-2", v1beta1.NodeWaitingReboot)
	s.plan.Status.Blockers = []v1beta1.Blocker{{Reason: "NodeNotBack", Node: "node-2", Since: at(60), Object: kube.Nodes.Ref("", "node-2"), Message: message, Remedy: remedy}}
	s.condition(v1beta1.ConditionFailoverSuspended, metav1.ConditionTrue,
		"Until this plan ends, Harvester does not restart the VMs of a node that dies. To have them restarted, make sure that the node is off, and run: "+taint)
}

const taint = "kubectl taint node NODE node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"

// fail ends the plan in node-2's Job, with so many VMs off.
func (s *story) fail(vms int) {
	const cause = "elemental exited with code 33: no space left on device"
	s.drain("node-2")
	status := &s.plan.Status
	status.NodeUpgradeStatuses["node-2"] = v1beta1.NodeUpgradeStatus{State: v1beta1.NodePostDrainFailed, Message: cause}
	s.end(v1beta1.PhaseFailed, 58)
	s.condition(v1beta1.ConditionDegraded, metav1.ConditionTrue, "node node-2 upgrade failed: "+cause)
	status.Blockers = []v1beta1.Blocker{{
		Reason: "VMStopped", Remedy: "start the VM yourself; or, if it needs a node that is in mid-upgrade, finish that: kubectl upgradeplan retry",
	}, {
		Reason: "JobFailed", Node: "node-2", Since: at(58), Object: kube.Jobs.Ref("harvester-system", "post-drain-node-2"),
		Message: "step write-os: " + cause + "\nlast log lines:\n" + strings.Repeat("Copying the image\n", 8) + "\x1b[31mwrite failed\n" + cause,
		Remedy:  "fix the cause and create a new plan to the same release: kubectl upgradeplan retry",
	}, {Reason: "HeldForResume", Object: kube.Deployments.Ref("harvester-system", "repo"), Message: "the repo"}}
	for i := range vms {
		status.StoppedVMs = append(status.StoppedVMs, v1beta1.StoppedVM{Namespace: "default", Name: fmt.Sprint("db-", i), Node: "node-2", Since: *at(52)})
	}
}

func (s *story) grow() {
	for i := 11; i <= 200; i++ {
		s.state(fmt.Sprint("node-", i), v1beta1.NodeImagePreloaded)
	}
}

func (s *story) frame(minute int) frame {
	return frame{Summary: progress.Summarize(s.plan, s.Evidence, at(minute).Time), now: at(minute).Time}
}

func TestStatusView(t *testing.T) {
	for name, tell := range map[string]func(*story) (minute int){
		"running": func(s *story) int { s.drain("node-2"); return 55 },
		"paused": func(s *story) int {
			s.state("node-2", v1beta1.NodeUpgradePaused)
			options.SetPausedNodes(s.plan, typedNodes([]string{"node-2", "node-1"}))
			s.plan.Status.Blockers = []v1beta1.Blocker{{
				Reason: "NodePaused", Node: "node-2", Since: at(51), Object: kube.Nodes.Ref("", "node-2"),
				Message: "the node is next, and the plan pauses it", Remedy: "kubectl upgradeplan resume node-2",
			}}
			return 2000
		},
		"stalled": func(s *story) int {
			s.drain("node-2")
			s.condition(v1beta1.ConditionStalled, metav1.ConditionTrue, "")
			return 125
		},
		"rebooting": func(s *story) int {
			s.reboot("the node is rebooting", "if it lasts, look at the node's console")
			return 66
		},
		"not-back": func(s *story) int {
			s.reboot("the node has not come back from its reboot; its last heartbeat was at 2026-05-02T22:59:40Z",
				"look at the node's console, and bring it back; if it is dead for good, power it off, and the upgrade goes on without it after: kubectl delete node node-2")
			return 81
		},
		"health-gate": func(s *story) int {
			s.plan.Status.Blockers = []v1beta1.Blocker{{
				Reason: "HealthGate", Node: "node-2", Since: at(51), Object: kube.Deployments.Ref("cattle-system", "harvester-cluster-repo"),
				Message: "the node is next, but after node-1: the Deployment is scaled to zero",
				Remedy:  "kubectl scale deployment harvester-cluster-repo -n cattle-system --replicas=1; or go on regardless: kubectl upgradeplan set --skip-health-gate",
			}}
			return 53
		},
		"failed":      func(s *story) int { s.fail(2); return 500 },
		"failed-wide": func(s *story) int { s.fail(40); s.grow(); return 500 },
		"failed-paused": func(s *story) int {
			s.fail(40)
			s.plan.Status.Blockers = append(s.plan.Status.Blockers, v1beta1.Blocker{
				Reason: "HeldForResume", Object: foreign.ControlPlanes.Ref("fleet-local", "local"), Message: "Rancher is paused",
			})
			return 500
		},
		"aborted": func(s *story) int {
			s.drain("node-2")
			s.end(v1beta1.PhaseFailed, 58)
			s.condition(v1beta1.ConditionDegraded, metav1.ConditionTrue, "the plan was aborted")
			s.plan.Status.Blockers = []v1beta1.Blocker{
				{Reason: "HeldForResume", Object: kube.Deployments.Ref("harvester-system", "repo"), Message: "the repo"},
				{Reason: "HeldForResume", Object: kube.Nodes.Ref("", "node-2"), Message: "it stays cordoned"},
			}
			return 500
		},
		"failed-checks": func(s *story) int {
			s.plan.Status = v1beta1.UpgradePlanStatus{PreviousVersion: "v1.7.1"}
			s.enter(v1beta1.PhaseInitializing, 0)
			s.end(v1beta1.PhaseFailed, 1)
			var message string
			for i := range 8 {
				cause := v1beta1.Blocker{
					Reason: "CheckFailed", Object: kube.Nodes.Ref("", fmt.Sprint("node-", i+1)),
					Message: fmt.Sprintf("node-%d is cordoned", i+1), Remedy: fmt.Sprint("kubectl uncordon node-", i+1),
				}
				s.plan.Status.Blockers = append(s.plan.Status.Blockers, cause)
				message += fmt.Sprintf("[nodes, %s] %s. Remedy: %s\n", cause.Object, cause.Message, cause.Remedy)
			}
			s.condition(v1beta1.ConditionDegraded, metav1.ConditionTrue, message)
			return 500
		},
		"finished": func(s *story) int {
			for i, node := range []string{"node-2", "node-3", "node-10"} {
				s.upgrade(node, 51+15*i, 63+16*i)
			}
			for node := range s.plan.Status.NodeUpgradeStatuses {
				s.state(node, v1beta1.NodeImageCleaned)
			}
			// A reboot of the day after is not the upgrade's.
			s.Nodes[0].Status.Conditions[0].LastTransitionTime = *at(1500)
			s.enter(v1beta1.PhaseNodeUpgraded, 96)
			s.enter(v1beta1.PhaseCleaningUp, 96)
			s.end(v1beta1.PhaseSucceeded, 99)
			return 2000
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := midway()
			f := s.frame(tell(s))
			drawn, path := view(f.Summary, f.now, len(f.Nodes)), filepath.Join("testdata", name+".txt")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(drawn), 0o644))
			}
			golden, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, string(golden), drawn)
			assert.NotRegexp(t, `.{81}| \n|\x1b`, regexp.MustCompile(`(?m)^ *(Remedy +)?kubectl .*`).ReplaceAllString(drawn, "COMMAND"))
			if f.State == progress.Failed {
				assert.LessOrEqual(t, rowsOf(drawn, 80), 22)
				assert.LessOrEqual(t, strings.Count(drawn, "elemental"), 1, "the error is there once")
			}
		})
	}
}

func TestTimeLeft(t *testing.T) {
	left := func(s *story, minute int) time.Duration {
		return time.Duration(*s.frame(minute).SecondsLeft) * time.Second
	}
	s := midway()
	assert.Equal(t, 42*time.Minute, left(s, 50))
	s.drain("node-2")
	assert.Equal(t, 38*time.Minute, left(s, 55))
	assert.Equal(t, 28*time.Minute, left(s, 500), "a slow node takes nothing from the others")
	s.drain("node-3")
	assert.Equal(t, 17*time.Minute, left(s, 55), "two at a time")
	s.plan.UID = "another plan of the same name"
	assert.Nil(t, s.frame(55).SecondsLeft)
}

func TestRedrawingKeepsInsideTheScreen(t *testing.T) {
	s := midway()
	s.grow()
	s.drain("node-150")
	for _, size := range [][2]int{{80, 24}, {40, 12}, {200, 300}, {1, 3}} {
		lines := fit(s.frame(55), size[0], size[1])
		assert.Less(t, rowsOf(strings.Join(lines, "\n")+"\n", size[0]), size[1])
	}
	assert.Regexp(t, `(?s)node-150 +moving VMs.*\nand 1 done, \d+ waiting\n.*Now: node-150`, strings.Join(fit(s.frame(55), 80, 24), "\n"))

	var out strings.Builder
	terminal := &screen{out: &out, size: func() (int, int) { return 80, 24 }}
	for _, minute := range []int{55, 55, 56} {
		require.NoError(t, terminal.show(s.frame(minute)))
	}
	assert.Equal(t, 1, strings.Count(out.String(), "\x1b[23A"), "only a changed view is drawn again, over the old one")

	s = midway()
	s.reboot("the node is rebooting", "")
	assert.Contains(t, strings.Join(fit(s.frame(61), 60, 50), "\n"), taint, "only the terminal breaks a command")
}

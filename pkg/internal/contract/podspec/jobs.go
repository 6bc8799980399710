package podspec

import (
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

const (
	jobTTLSeconds = 7 * 24 * 60 * 60
	// hostGraceSeconds lets a pod that is told to stop finish writing the OS.
	hostGraceSeconds = 30 * 60
)

// onAnyWorkingNode lets a pod past the taints that a healthy node may have.
var onAnyWorkingNode = []corev1.Toleration{
	{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
	{Key: "kubernetes.io/arch", Operator: corev1.TolerationOpExists},
	{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists},
}

// ClusterJob upgrades Rancher and Harvester's charts, or inspects them first. The component is also its subcommand.
func (b Builder) ClusterJob(component string, capiWindow time.Duration, noHealing bool) *batchv1.Job {
	job := b.job(b.meta(contract.HarvesterNamespace, b.nameOf(component), component), component,
		Literal(contract.EnvToolkitImage, b.Image),
		Literal(contract.EnvCAPIWindow, capiWindow.String()),
		Literal(contract.EnvNoHealing, strconv.FormatBool(noHealing)))
	pod := &job.Spec.Template.Spec
	pod.ServiceAccountName = contract.ClusterServiceAccount
	pod.Containers[0].SecurityContext = unprivileged(nobody)
	pod.Tolerations = onAnyWorkingNode
	return job
}

// NodeJob does one piece of a node's upgrade, on its host. os is the OS that the upgrade installs.
func (b Builder) NodeJob(jobType contract.JobType, node *corev1.Node, round int, os string) *batchv1.Job {
	var env []corev1.EnvVar
	if jobType == contract.PostDrain && round > 0 {
		env = append(env, Literal(contract.EnvKeepOS, "true"))
	}
	job := b.jobForNode(contract.NodeJobName(b.PlanName, jobType, node.Name, round), jobType, node.Name, env...)
	if jobType != contract.PreDrain {
		job.Annotations[contract.BootIDAnnotation] = node.Status.NodeInfo.BootID
		job.Annotations[contract.TargetOSAnnotation] = os
	}
	pod := &job.Spec.Template.Spec
	pod.NodeName, pod.Tolerations = node.Name, everywhere
	enterHost(pod)
	return job
}

// RestoreJob starts the VMs that were stopped for a node. That node may be dead, or the only one and cordoned.
func (b Builder) RestoreJob(name, node string) *batchv1.Job {
	job := b.jobForNode(name, contract.RestoreVM, node)
	pod := &job.Spec.Template.Spec
	pod.Containers[0].SecurityContext = unprivileged(nobody)
	pod.Tolerations = append(slices.Clone(onAnyWorkingNode), corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
	return job
}

func (b Builder) jobForNode(name string, jobType contract.JobType, node string, env ...corev1.EnvVar) *batchv1.Job {
	meta := b.meta(contract.HarvesterNamespace, name, contract.ComponentNodeUpgrade)
	meta.Labels[contract.NodeLabel] = contract.LabelValue(node)
	meta.Labels[contract.JobTypeLabel] = string(jobType)
	meta.Annotations = map[string]string{contract.NodeAnnotation: node}
	job := b.job(meta, string(jobType), append(env, Literal(contract.EnvNodeName, node))...)
	job.Spec.Template.Spec.ServiceAccountName = contract.NodeServiceAccount
	return job
}

func (b Builder) job(meta metav1.ObjectMeta, subcommand string, env ...corev1.EnvVar) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: meta,
		Spec: batchv1.JobSpec{
			TTLSecondsAfterFinished: ptr.To[int32](jobTTLSeconds),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action: batchv1.PodFailurePolicyActionFailJob,
				OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
					Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{contract.ExitPermanent},
				},
			}, {
				// An eviction says nothing about the work, so it does not use up a try.
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
			}}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels},
				Spec: corev1.PodSpec{
					RestartPolicy: corev1.RestartPolicyNever,
					Volumes:       []corev1.Volume{scratchVolume},
					Containers: []corev1.Container{{
						Name:            contract.JobContainer,
						Image:           b.Image,
						ImagePullPolicy: corev1.PullIfNotPresent,
						Command:         []string{contract.ToolkitProgram},
						Args:            []string{subcommand},
						Env:             b.env(subcommand, env...),
						VolumeMounts:    []corev1.VolumeMount{scratchMount},
					}},
				},
			},
		},
	}
}

func enterHost(pod *corev1.PodSpec) {
	pod.HostPID, pod.HostIPC, pod.HostNetwork = true, true, true
	pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	pod.TerminationGracePeriodSeconds = ptr.To[int64](hostGraceSeconds)
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "host-root", VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: "/", Type: ptr.To(corev1.HostPathDirectory)},
	}})
	container := &pod.Containers[0]
	container.SecurityContext = &corev1.SecurityContext{Privileged: ptr.To(true), RunAsUser: ptr.To[int64](0)}
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "host-root", MountPath: hostMount})
	container.Env = append(container.Env, Literal(contract.EnvHostRoot, hostMount))
}

var (
	scratchVolume = corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	scratchMount  = corev1.VolumeMount{Name: "scratch", MountPath: "/tmp"}
)

const nobody = 65532

func unprivileged(user int64) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:                &user,
		RunAsGroup:               &user,
		RunAsNonRoot:             ptr.To(true),
		AllowPrivilegeEscalation: ptr.To(false),
		ReadOnlyRootFilesystem:   ptr.To(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// RestoreList is the plan's ConfigMap of the VMs that were stopped, by node.
func (b Builder) RestoreList(stopped map[string][]string) *corev1.ConfigMap {
	list := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:            contract.RestoreListName(b.PlanName),
			Labels:          map[string]string{contract.PlanLabel: contract.LabelValue(b.PlanName)},
			OwnerReferences: []metav1.OwnerReference{b.Owner()},
		},
		Data: map[string]string{},
	}
	for node, vms := range stopped {
		list.Data[node] = strings.Join(vms, ",")
	}
	return list
}

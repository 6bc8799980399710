package podspec

import (
	"strconv"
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

// ClusterJob upgrades Rancher and Harvester's charts, or inspects them first. The component is also its subcommand.
func (u Upgrade) ClusterJob(component string, capiWindow time.Duration, noHealing bool) *batchv1.Job {
	job := u.job(u.meta(contract.HarvesterNamespace, contract.ChildName(u.PlanName, component), component), component,
		Literal(contract.EnvToolkitImage, u.Image),
		Literal(contract.EnvCAPIWindow, capiWindow.String()),
		Literal(contract.EnvNoHealing, strconv.FormatBool(noHealing)))
	pod := &job.Spec.Template.Spec
	pod.ServiceAccountName = contract.ClusterServiceAccount
	pod.Containers[0].SecurityContext = unprivileged(nobody)
	pod.Tolerations = []corev1.Toleration{
		{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
		{Key: "kubernetes.io/arch", Operator: corev1.TolerationOpExists},
		{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists},
	}
	return job
}

// NodeJob does one piece of a node's upgrade. os is the OS that the upgrade installs.
func (u Upgrade) NodeJob(jobType contract.JobType, node *corev1.Node, round int, os string) *batchv1.Job {
	meta := u.meta(contract.HarvesterNamespace, contract.NodeJobName(u.PlanName, jobType, node.Name, round), contract.ComponentNodeUpgrade)
	meta.Labels[contract.NodeLabel] = contract.LabelValue(node.Name)
	meta.Labels[contract.JobTypeLabel] = string(jobType)
	meta.Annotations = map[string]string{contract.NodeAnnotation: node.Name}
	env := []corev1.EnvVar{Literal(contract.EnvNodeName, node.Name)}
	if jobType == contract.PostDrain || jobType == contract.SingleNodeUpgrade {
		meta.Annotations[contract.BootIDAnnotation] = node.Status.NodeInfo.BootID
		meta.Annotations[contract.TargetOSAnnotation] = os
	}
	if jobType == contract.PostDrain && round > 0 {
		env = append(env, Literal(contract.EnvKeepOS, "true"))
	}

	job := u.job(meta, string(jobType), env...)
	pod := &job.Spec.Template.Spec
	pod.ServiceAccountName = contract.NodeServiceAccount
	pod.NodeName = node.Name
	pod.Tolerations = everywhere
	if jobType == contract.RestoreVM {
		pod.Containers[0].SecurityContext = unprivileged(nobody)
	} else {
		enterHost(pod)
	}
	return job
}

func (u Upgrade) job(meta metav1.ObjectMeta, subcommand string, env ...corev1.EnvVar) *batchv1.Job {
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
						Image:           u.Image,
						ImagePullPolicy: corev1.PullIfNotPresent,
						Command:         []string{contract.ToolkitProgram},
						Args:            []string{subcommand},
						Env:             u.env(subcommand, env...),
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

package suc

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/name"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	controllerName = "system-upgrade-controller"

	controllerLabel = "upgrade.cattle.io/controller"
	exclusiveLabel  = "upgrade.cattle.io/exclusive"
	nodeLabel       = "upgrade.cattle.io/node"
	planLabel       = "upgrade.cattle.io/plan"
	versionLabel    = "upgrade.cattle.io/version"

	// appliedAnnotation stands for the pod template as it was applied, before the API server added to it.
	appliedAnnotation = "objectset.rio.cattle.io/applied"
)

var (
	hostRoot = hostVolume{Name: "host-root", Source: "/", Destination: "/host"}
	podInfo  = corev1.VolumeMount{Name: "pod-info", MountPath: "/run/system-upgrade/pod", ReadOnly: true}
)

func jobName(p *plan, node *corev1.Node) string {
	shortName, _, _ := strings.Cut(node.Name, ".")
	return name.SafeConcatName("apply", p.Name, "on", shortName, "with", p.Status.LatestHash)
}

// newJob returns a Job that starts no pod until the Plan lists its node as applying. It has no owner.
func newJob(p *plan, node *corev1.Node, limits scenario.SUC) *batchv1.Job {
	meta := metav1.ObjectMeta{
		Annotations: inherited(p.Annotations),
		Labels: labels.Merge(inherited(p.Labels), labels.Set{
			controllerLabel: controllerName,
			exclusiveLabel:  "false",
			nodeLabel:       node.Name,
			planLabel:       p.Name,
			versionLabel:    p.Status.LatestVersion,
			p.doneLabel():   p.Status.LatestHash,
		}),
	}
	job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		Parallelism:             ptr.To[int32](0),
		Completions:             ptr.To[int32](1),
		BackoffLimit:            limits.BackoffLimit,
		ActiveDeadlineSeconds:   deadline(p, limits),
		TTLSecondsAfterFinished: ptr.To(int32(limits.JobTTL.Seconds())),
		PodReplacementPolicy:    ptr.To(batchv1.Failed),
		Template:                corev1.PodTemplateSpec{ObjectMeta: meta, Spec: podSpec(p, node)},
	}}
	job.Namespace, job.Name = p.Namespace, jobName(p, node)
	job.Annotations = labels.Merge(meta.Annotations, labels.Set{appliedAnnotation: standin.Digest(job.Spec.Template)})
	if slices.Contains(p.Status.Applying, hostname(node)) {
		job.Spec.Parallelism = ptr.To[int32](1)
	}
	return job
}

func inherited(entries map[string]string) map[string]string {
	entries = maps.Clone(entries)
	maps.DeleteFunc(entries, func(key, _ string) bool { return strings.Contains(key, "cattle.io/") })
	return entries
}

func deadline(p *plan, limits scenario.SUC) *int64 {
	switch seconds := ptr.Deref(p.Spec.JobActiveDeadlineSecs, -1); {
	case seconds < 0:
		return ptr.To(max(1, int64(limits.JobDeadline.Seconds())))
	case seconds == 0:
		return nil
	default:
		return &seconds
	}
}

func podSpec(p *plan, node *corev1.Node) corev1.PodSpec {
	upgrade := container(p, "upgrade", p.Spec.Upgrade)
	if upgrade.SecurityContext == nil {
		upgrade.SecurityContext = &corev1.SecurityContext{
			Privileged:   ptr.To(true),
			Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"CAP_SYS_BOOT"}},
		}
	}
	spec := corev1.PodSpec{
		HostPID:            true,
		HostIPC:            true,
		HostNetwork:        true,
		DNSPolicy:          corev1.DNSClusterFirstWithHostNet,
		RestartPolicy:      corev1.RestartPolicyNever,
		ServiceAccountName: p.Spec.ServiceAccountName,
		PriorityClassName:  p.Spec.PriorityClassName,
		ImagePullSecrets:   p.Spec.ImagePullSecrets,
		Containers:         []corev1.Container{upgrade},
		Volumes: []corev1.Volume{{Name: podInfo.Name, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{
				{Path: "labels", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels"}},
				{Path: "annotations", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations"}},
			},
		}}}},
		Tolerations: append([]corev1.Toleration{
			{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		}, p.Spec.Tolerations...),
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{hostname(node)}}},
			}}},
		}},
	}
	volumes := append([]hostVolume{hostRoot}, p.Spec.Upgrade.Volumes...)
	if p.Spec.Prepare != nil {
		spec.InitContainers = []corev1.Container{container(p, "prepare", p.Spec.Prepare)}
		volumes = append(volumes, p.Spec.Prepare.Volumes...)
	}
	for _, volume := range volumes {
		if !slices.ContainsFunc(spec.Volumes, func(known corev1.Volume) bool { return known.Name == volume.Name }) {
			source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: volume.Source}}
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
		}
	}
	return spec
}

func container(p *plan, name string, spec *containerSpec) corev1.Container {
	fromField := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	c := corev1.Container{
		Name:            name,
		Image:           spec.Image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         spec.Command,
		Args:            spec.Args,
		EnvFrom:         spec.EnvFrom,
		SecurityContext: spec.SecurityContext,
		VolumeMounts:    []corev1.VolumeMount{podInfo},
		Env: append([]corev1.EnvVar{
			fromField("SYSTEM_UPGRADE_NODE_NAME", "spec.nodeName"),
			fromField("SYSTEM_UPGRADE_POD_NAME", "metadata.name"),
			fromField("SYSTEM_UPGRADE_POD_UID", "metadata.uid"),
			{Name: "SYSTEM_UPGRADE_PLAN_NAME", Value: p.Name},
			{Name: "SYSTEM_UPGRADE_PLAN_LATEST_HASH", Value: p.Status.LatestHash},
			{Name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", Value: p.Status.LatestVersion},
		}, spec.Envs...),
	}
	if !strings.Contains(path.Base(c.Image), ":") {
		c.Image += ":" + p.Status.LatestVersion
	}
	for _, volume := range append([]hostVolume{hostRoot}, spec.Volumes...) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: volume.Destination})
	}
	return c
}

func hostname(node *corev1.Node) string {
	return node.Labels[corev1.LabelHostname]
}

// ending returns the Job's condition of that type, or nil unless it is true.
func ending(job *batchv1.Job, conditionType batchv1.JobConditionType) *batchv1.JobCondition {
	for _, condition := range job.Status.Conditions {
		if condition.Type == conditionType && condition.Status == corev1.ConditionTrue {
			return &condition
		}
	}
	return nil
}

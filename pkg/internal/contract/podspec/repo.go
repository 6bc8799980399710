package podspec

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	// RepoPort is the port of the repo's Service.
	RepoPort = 80
	podPort  = 8080
	// importerUser owns the files that the image importer writes, with mode 0660.
	importerUser = 107
)

// ISO is the image that the upgrade downloads.
func (b Builder) ISO(name, displayName, url, checksum string) *foreign.Image {
	meta := b.meta(contract.HarvesterNamespace, name, contract.ComponentISO)
	meta.Annotations = map[string]string{foreign.UpgradeImageAnnotation: "True"}
	return &foreign.Image{
		TypeMeta:   foreign.Images.TypeMeta(),
		ObjectMeta: meta,
		Spec: foreign.ImageSpec{
			DisplayName:            contract.LabelValue(displayName),
			Backend:                "cdi",
			SourceType:             "download",
			URL:                    url,
			Checksum:               checksum,
			Retry:                  3,
			TargetStorageClassName: "longhorn-static",
		},
	}
}

// RepoDeployment serves the files of an imported ISO, once it has verified the checksum.
func (b Builder) RepoDeployment(service *corev1.Service, replicas int32, iso *foreign.Image, checksum string) *appsv1.Deployment {
	meta := b.meta(contract.HarvesterNamespace, service.Name, contract.ComponentRepo)
	// The Service may be an earlier plan's, and select by that plan's labels.
	selector := &metav1.LabelSelector{MatchLabels: service.Spec.Selector}
	args := []string{
		"repo", "--iso=/iso/disk.img",
		"--listen=$(POD_IP):" + strconv.Itoa(podPort),
		"--size=" + strconv.FormatInt(iso.Status.Size, 10),
	}
	if checksum != "" {
		args = append(args, "--checksum="+escape(checksum))
	}
	return &appsv1.Deployment{
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: selector,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels},
				Spec: corev1.PodSpec{
					AutomountServiceAccountToken: ptr.To(false),
					// Some storage leaves the file to root's group. fsGroup would rewrite the user's volume.
					SecurityContext: &corev1.PodSecurityContext{SupplementalGroups: []int64{0}},
					Affinity:        spreadOffWitnesses(selector),
					Volumes: []corev1.Volume{scratchVolume, {Name: "iso", VolumeSource: corev1.VolumeSource{
						PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: iso.Name, ReadOnly: true},
					}}},
					Containers: []corev1.Container{{
						Name:            contract.ComponentRepo,
						Image:           b.Image,
						ImagePullPolicy: corev1.PullIfNotPresent,
						Command:         []string{contract.ToolkitProgram},
						Args:            args,
						Env:             []corev1.EnvVar{podField("POD_IP", "status.podIP")},
						Ports:           []corev1.ContainerPort{{Name: "http", ContainerPort: podPort}},
						VolumeMounts:    []corev1.VolumeMount{scratchMount, {Name: "iso", MountPath: "/iso", ReadOnly: true}},
						SecurityContext: unprivileged(importerUser),
						// Verifying the ISO takes as long as its volume needs.
						StartupProbe:   repoProbe(2, 24*60*60/2),
						ReadinessProbe: repoProbe(2, 3),
						LivenessProbe:  repoProbe(10, 6),
					}},
				},
			},
		},
	}
}

// repoProbe has the repo read a file of the ISO.
func repoProbe(periodSeconds, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: contract.RepoHealthPath, Port: intstr.FromInt32(podPort)}},
		PeriodSeconds: periodSeconds, FailureThreshold: failures, TimeoutSeconds: 5,
	}
}

// RepoService gives the repo its address.
func (b Builder) RepoService(name string) *corev1.Service {
	meta := b.meta(contract.HarvesterNamespace, name, contract.ComponentRepo)
	return &corev1.Service{
		ObjectMeta: meta,
		Spec: corev1.ServiceSpec{
			Selector: meta.Labels,
			Ports:    []corev1.ServicePort{{Name: "http", Port: RepoPort, TargetPort: intstr.FromInt32(podPort)}},
		},
	}
}

func spreadOffWitnesses(peers *metav1.LabelSelector) *corev1.Affinity {
	return &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: foreign.WitnessLabel, Operator: corev1.NodeSelectorOpDoesNotExist},
			}}},
		}},
		PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight:          100,
			PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: peers},
		}}},
	}
}

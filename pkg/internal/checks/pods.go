package checks

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

var podChecks = []check{
	{name: "pod-security", needs: needs(privilegedPods), run: checkPodSecurity},
	{name: "pods", traits: advisory, needs: needs(pods), run: checkPods},
}

type podParts struct {
	podRefusals map[string]string
	pods        []*pod
}

// pod is the little that is needed of each of many pods.
type pod struct {
	Metadata struct {
		Namespace string            `json:"namespace"`
		Name      string            `json:"name"`
		Labels    map[string]string `json:"labels"`
		Deleted   *metav1.Time      `json:"deletionTimestamp"`
	} `json:"metadata"`
	Status struct {
		Conditions foreign.Conditions `json:"conditions"`
	} `json:"status"`
}

// pods leaves out the VMs' own pods, which are most of a large cluster's bytes.
var pods = &input{what: "pods", read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
	s.pods, err = kube.Kind[pod](kube.Pods).In(client, "").List(ctx, metav1.ListOptions{
		LabelSelector: foreign.NoLaunchers,
		FieldSelector: foreign.LivePods,
	})
	return err
}}

func checkPods(s *snapshot) (found Findings) {
	for _, p := range s.pods {
		ready := p.Status.Conditions.Get(string(corev1.PodReady))
		if ready.False() && ready.Reason != "PodCompleted" && !contract.IsOurs(p.Metadata.Labels) && p.Metadata.Deleted == nil {
			found = append(found, warning(kube.Pods.Ref(p.Metadata.Namespace, p.Metadata.Name),
				"repair or remove it; an unready pod under a disruption budget holds up a drain",
				"the pod is not ready: %s", excerpt(ready.Why())))
		}
	}
	return found
}

// privilegedPods has admission judge, in a dry run, a pod like those that the upgrade runs on hosts.
var privilegedPods = &input{what: "the answer to a dry run of a privileged pod", read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
	trial := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "upgrade-check-"},
		Spec: corev1.PodSpec{
			HostPID: true, HostNetwork: true, RestartPolicy: corev1.RestartPolicyNever,
			Volumes: []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}},
			Containers: []corev1.Container{{
				Name: "apply", Image: "rancher/harvester-upgrade-toolkit:dry-run",
				SecurityContext: &corev1.SecurityContext{Privileged: ptr.To(true)},
			}},
		},
	}
	s.podRefusals = map[string]string{}
	for _, namespace := range []string{contract.HarvesterNamespace, contract.RancherNamespace} {
		err := kube.Pods.In(client, namespace).TryCreate(ctx, trial)
		if err != nil && !refusedByPolicy(err) {
			return err
		}
		if err != nil {
			s.podRefusals[namespace] = err.Error()
		}
	}
	return nil
}}

// refusedByPolicy tells a verdict on the pod from a refusal of the caller, which has the same status.
func refusedByPolicy(err error) bool {
	aboutCaller := strings.Contains(err.Error(), "cannot create resource") || strings.Contains(err.Error(), "error looking up service account")
	return !aboutCaller && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err))
}

func checkPodSecurity(s *snapshot) (found Findings) {
	for namespace, refusal := range s.podRefusals {
		found = append(found, blocker(v1beta1.ObjectReference{Kind: "Namespace", Name: namespace},
			"exempt the namespace from that policy; for Pod Security: kubectl label namespace "+namespace+" --overwrite pod-security.kubernetes.io/enforce=privileged",
			"the upgrade's privileged pods would be refused: %s", excerpt(refusal)))
	}
	return found
}

package checks

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

var componentChecks = []check{
	{name: "operators", traits: lenient | health, needs: needs(kubeVirt, cdi), run: checkOperators},
	{name: "system-workloads", traits: lenient | health, needs: needs(systemDeployments, systemDaemonSets), run: checkSystemWorkloads},
}

type componentParts struct {
	cdi                     *foreign.CDI
	deployments, daemonSets []*workload
}

const cdiName = "cdi"

var cdi = &input{what: "CDI's status", read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
	s.cdi, err = foreign.CDIs.In(client, "").Find(ctx, cdiName)
	return foreign.CDIs.IgnoreNotInstalled(ctx, client, err)
}}

// checkOperators blocks, because KubeVirt moves the VMs and CDI imports the ISO.
func checkOperators(s *snapshot) (found Findings) {
	if s.kubeVirt != nil {
		object := foreign.KubeVirts.Ref(contract.HarvesterNamespace, foreign.KubeVirtName)
		found = checkOperator(object, s.kubeVirt.Status.Conditions, "virt-operator")
	}
	if s.cdi != nil {
		found = append(found, checkOperator(foreign.CDIs.Ref("", cdiName), s.cdi.Status.Conditions, "cdi-operator")...)
	}
	return found
}

func checkOperator(object v1beta1.ObjectReference, conditions foreign.Conditions, deployment string) Findings {
	remedy := "repair what its operator names: kubectl logs -n harvester-system deployment/" + deployment
	if available := conditions.Get("Available"); available.False() {
		return Findings{blocker(object, remedy, "%s says that it is not available: %s", object.Kind, excerpt(available.Why())).downIf(true)}
	}
	if degraded := conditions.Get("Degraded"); degraded.True() {
		return Findings{blocker(object, remedy, "%s says that it is degraded: %s", object.Kind, excerpt(degraded.Why()))}
	}
	return nil
}

// workload is a Deployment or a DaemonSet.
type workload struct {
	Metadata struct {
		Namespace string            `json:"namespace"`
		Name      string            `json:"name"`
		Labels    map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		Replicas int `json:"replicas"`
	} `json:"spec"`
	Status struct {
		AvailableReplicas int                `json:"availableReplicas"`
		Conditions        foreign.Conditions `json:"conditions"`
		Desired           int                `json:"desiredNumberScheduled"`
		Available         int                `json:"numberAvailable"`
	} `json:"status"`
}

var (
	systemDeployments = listOf(kube.Kind[workload](kube.Deployments), "", func(s *snapshot) *[]*workload { return &s.deployments })
	systemDaemonSets  = listOf(kube.Kind[workload](kube.DaemonSets), "", func(s *snapshot) *[]*workload { return &s.daemonSets })
)

// neededDeployments are those that the upgrade waits for, or cannot do without.
var neededDeployments = []string{
	"cattle-system/rancher", "cattle-system/rancher-webhook", "cattle-system/system-upgrade-controller", "cattle-system/harvester-cluster-repo",
	"cattle-fleet-system/fleet-controller", "cattle-fleet-local-system/fleet-agent",
	"harvester-system/harvester", "harvester-system/harvester-webhook",
}

// isComponent reports whether an upgrade replaces the workload. Our own come and go with the plan.
func (w *workload) isComponent() bool {
	namespace, labels := w.Metadata.Namespace, w.Metadata.Labels
	system := strings.HasPrefix(namespace, "cattle-") ||
		slices.Contains([]string{contract.HarvesterNamespace, contract.LonghornNamespace, metav1.NamespaceSystem}, namespace)
	return system && !contract.IsOurs(labels)
}

func checkSystemWorkloads(s *snapshot) (found Findings) {
	for _, d := range s.deployments {
		namespace, name, status := d.Metadata.Namespace, d.Metadata.Name, d.Status
		object, needed := kube.Deployments.Ref(namespace, name), slices.Contains(neededDeployments, namespace+"/"+name)
		repair := "repair its pods: kubectl describe deployment -n " + namespace + " " + name
		switch {
		case needed && d.Spec.Replicas == 0:
			found = append(found, blocker(object, "kubectl scale deployment -n "+namespace+" "+name+" --replicas 1", "it is scaled to zero, and the upgrade needs it").downIf(true))
		case needed && status.AvailableReplicas == 0:
			found = append(found, blocker(object, repair, "none of its pods is available, and the upgrade needs it").downIf(true))
		case d.isComponent() && status.Conditions.Get("Available").False():
			found = append(found, warning(object, repair, "%d of its %d pods are available", status.AvailableReplicas, d.Spec.Replicas).downIf(status.AvailableReplicas == 0))
		// Between nodes, a rollout may need the next one, which is cordoned.
		case d.isComponent() && status.Conditions.Get("Progressing").False() && s.Stage != BetweenNodes:
			found = append(found, warning(object, repair, "its rollout is stuck: %s", excerpt(status.Conditions.Get("Progressing").Message)))
		}
	}
	for _, d := range s.daemonSets {
		if namespace, name := d.Metadata.Namespace, d.Metadata.Name; d.isComponent() && d.Status.Available < d.Status.Desired {
			found = append(found, warning(kube.DaemonSets.Ref(namespace, name), "repair its pods: kubectl describe daemonset -n "+namespace+" "+name,
				"%d of its %d pods are available", d.Status.Available, d.Status.Desired).downIf(d.Status.Available == 0))
		}
	}
	return found
}

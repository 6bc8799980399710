package clusterupgrade

import (
	"cmp"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// waitForLonghorn runs a check whenever Longhorn, the nodes or Harvester's Helm release change,
// with the image that the release gives one of Longhorn's components.
func waitForLonghorn(ctx context.Context, job *step.Job, component string, on kube.Source,
	check func(ctx context.Context, image string, storageNodes []*corev1.Node) ([]v1beta1.Blocker, error),
) error {
	return job.Wait(ctx, step.Wait{
		On: []kube.Source{on, kube.WatchAll(kube.Nodes, ""), kube.WatchAll(kube.Secrets, contract.HarvesterNamespace, helmrelease.Selector(harvesterChart))},
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			image, err := deployedLonghornImage(ctx, job, component)
			if err != nil {
				return nil, err
			}
			nodes, err := kube.Nodes.In(job.Client, "").List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			return check(ctx, image, slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !foreign.HostsVMs(node) }))
		},
	})
}

// withoutChart is the finding that something which Harvester's chart deploys is missing or unreadable.
func withoutChart(problem string) step.Finding {
	return step.Finding{
		Object:  foreign.ManagedCharts.Ref(contract.FleetNamespace, harvesterChart),
		Message: problem,
		Remedy:  "have Fleet deploy the ManagedChart again, with Longhorn enabled in its values, and create a new plan: kubectl upgradeplan retry",
	}
}

func deployedLonghornImage(ctx context.Context, job *step.Job, component string) (string, error) {
	history, err := helmrelease.Read(ctx, job.Client, contract.HarvesterNamespace, harvesterChart)
	if err != nil {
		return "", err
	}
	if history.Last() == nil {
		return "", withoutChart(fmt.Sprintf("there is no Helm release %s/%s", contract.HarvesterNamespace, harvesterChart))
	}
	content, err := history.Last().Content()
	if err != nil {
		return "", withoutChart(err.Error())
	}
	return longhornImage(content, component)
}

// longhornImage follows Longhorn's chart, which takes the first registry that is not empty.
func longhornImage(release *helmrelease.Content, component string) (string, error) {
	value := func(path ...string) string {
		if _, set, _ := unstructured.NestedFieldNoCopy(release.Config, path...); set {
			return textValue(release.Config, path...)
		}
		return textValue(release.Chart.Values, path...)
	}
	part := func(key string) string { return value("longhorn", "image", "longhorn", component, key) }
	if part("repository") == "" || part("tag") == "" {
		return "", withoutChart(fmt.Sprintf("the values of Helm release %s/%s lack longhorn.image.longhorn.%s", contract.HarvesterNamespace, harvesterChart, component))
	}
	registry := cmp.Or(
		value("global", "imageRegistry"), value("longhorn", "global", "imageRegistry"),
		value("longhorn", "privateRegistry", "registryUrl"),
		value("global", "cattle", "systemDefaultRegistry"), value("longhorn", "global", "cattle", "systemDefaultRegistry"),
		part("registry"))
	return strings.TrimPrefix(registry+"/"+part("repository")+":"+part("tag"), "/"), nil
}

func readLonghornManager(ctx context.Context, job *step.Job) (*appsv1.DaemonSet, error) {
	daemonSet, err := kube.DaemonSets.In(job.Client, contract.LonghornNamespace).Find(ctx, foreign.LonghornManager)
	if err == nil && daemonSet == nil {
		return nil, withoutChart(fmt.Sprintf("there is no DaemonSet %s/%s", contract.LonghornNamespace, foreign.LonghornManager))
	}
	return daemonSet, err
}

func waitForLonghornManager(ctx context.Context, job *step.Job) error {
	return waitForLonghorn(ctx, job, "manager", kube.WatchOne(kube.DaemonSets, contract.LonghornNamespace, foreign.LonghornManager),
		func(ctx context.Context, image string, storageNodes []*corev1.Node) ([]v1beta1.Blocker, error) {
			daemonSet, err := readLonghornManager(ctx, job)
			if err != nil {
				return nil, err
			}
			if job.Rehearsing() {
				return nil, taintFindings(daemonSet, storageNodes)
			}
			return managerBlockers(daemonSet, image, storageNodes), nil
		})
}

// taintFindings catch a taint that came after the checks, or got past them.
func taintFindings(daemonSet *appsv1.DaemonSet, storageNodes []*corev1.Node) error {
	var findings []error
	for _, node := range storageNodes {
		if taints := foreign.TaintsAgainst(daemonSet, node); len(taints) > 0 && foreign.IsReady(node) {
			list, command := foreign.Untaint(node.Name, taints)
			findings = append(findings, step.Finding{
				Object:  kube.Nodes.Ref("", node.Name),
				Message: fmt.Sprintf("the new pod of %s would never start on %s, which has the taint %s", daemonSet.Name, node.Name, list),
				Remedy:  command,
			})
		}
	}
	return errors.Join(findings...)
}

// managerBlockers wants the new pod on every storage node, also on one that is down: a new
// longhorn-manager does not start until all the old ones are gone.
func managerBlockers(daemonSet *appsv1.DaemonSet, image string, storageNodes []*corev1.Node) []v1beta1.Blocker {
	blocker := v1beta1.Blocker{Reason: reasons.LonghornNotUpgraded, Object: kube.DaemonSets.Ref(daemonSet.Namespace, daemonSet.Name)}
	status := daemonSet.Status
	wanted := max(int32(len(storageNodes)), status.DesiredNumberScheduled)
	switch present := daemonSet.Spec.Template.Spec.Containers[0].Image; {
	case present != image:
		blocker.Message = fmt.Sprintf("it has image %s, not %s", present, image)
	case status.ObservedGeneration < daemonSet.Generation:
		blocker.Message = "its rollout has not begun"
	case status.UpdatedNumberScheduled < wanted || status.NumberReady < wanted:
		blocker.Message = fmt.Sprintf("of %d pods wanted, %d are new and %d ready", wanted, status.UpdatedNumberScheduled, status.NumberReady)
	default:
		return nil
	}
	var remedies []string
	for _, node := range storageNodes {
		if !foreign.IsReady(node) {
			blocker.Message += "; node " + node.Name + " is not Ready"
			remedies = append(remedies, bringBack(node))
		} else if taints := foreign.TaintsAgainst(daemonSet, node); len(taints) > 0 {
			list, command := foreign.Untaint(node.Name, taints)
			blocker.Message += fmt.Sprintf("; it does not tolerate the taint %s of node %s", list, node.Name)
			remedies = append(remedies, "waiting will not help: "+command)
		}
	}
	blocker.Remedy = cmp.Or(strings.Join(remedies, "; "),
		fmt.Sprintf("look at its pods: kubectl describe pods -n %s -l app=%s", daemonSet.Namespace, daemonSet.Name))
	return []v1beta1.Blocker{blocker}
}

func bringBack(node *corev1.Node) string {
	return "bring " + node.Name + " back, or remove it from the cluster"
}

// waitForInstanceManagers waits until every node in service can be the target of a migration.
func waitForInstanceManagers(ctx context.Context, job *step.Job) error {
	return waitForLonghorn(ctx, job, "instanceManager", kube.WatchAll(foreign.InstanceManagers, contract.LonghornNamespace),
		func(ctx context.Context, image string, storageNodes []*corev1.Node) ([]v1beta1.Blocker, error) {
			if len(storageNodes) < 2 {
				return nil, nil
			}
			known, err := foreign.LonghornNodes.In(job.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			// Longhorn keeps the Node of a removed host, and starts no instance manager on a cordoned one.
			storageNodes = slices.DeleteFunc(storageNodes, func(node *corev1.Node) bool {
				return node.Spec.Unschedulable || !slices.ContainsFunc(known, func(n *foreign.LonghornNode) bool { return n.Name == node.Name })
			})
			managers, err := foreign.InstanceManagers.In(job.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{
				LabelSelector: "longhorn.io/instance-manager-type=aio,longhorn.io/instance-manager-image=" + imageLabel(image),
			})
			if err != nil {
				return nil, err
			}
			var volumes []*foreign.Volume
			if job.Rehearsing() || slices.ContainsFunc(managers, func(m *foreign.InstanceManager) bool { return m.Labels[dataEngineLabel] == "v2" && !runs(m) }) {
				if volumes, err = foreign.Volumes.In(job.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{}); err != nil {
					return nil, err
				}
			}
			if job.Rehearsing() {
				return nil, v2Findings(volumes)
			}
			return missingInstanceManagers(storageNodes, managers, volumes, image), nil
		})
}

// v2Findings catch a volume that was attached after the checks, or got past them.
func v2Findings(volumes []*foreign.Volume) error {
	var findings []error
	for _, volume := range volumes {
		if volume.UsesV2Engine() {
			findings = append(findings, step.Finding{
				Object:  foreign.Volumes.Ref(volume.Namespace, volume.Name),
				Message: "Longhorn cannot upgrade its v2 data engine while volume " + volume.Name + " is attached",
				Remedy:  replicas.StopUsers(volume),
			})
		}
	}
	return errors.Join(findings...)
}

// imageLabel is how Longhorn fits an instance manager's image into a label.
func imageLabel(image string) string {
	digest := sha512.Sum512([]byte(strings.NewReplacer("/", "-", ":", "-").Replace(image)))
	return fmt.Sprintf("imi-%x", digest[:4])
}

const dataEngineLabel = "longhorn.io/data-engine"

func runs(manager *foreign.InstanceManager) bool { return manager.Status.CurrentState == "running" }

// missingInstanceManagers leaves it to Longhorn which data engines a node has: that depends on its
// labels and on every node's hugepages, and Longhorn makes all of a node's instance managers at once.
func missingInstanceManagers(nodes []*corev1.Node, managers []*foreign.InstanceManager, volumes []*foreign.Volume, image string) (blockers []v1beta1.Blocker) {
	byNode := map[string][]*foreign.InstanceManager{}
	for _, manager := range managers {
		byNode[manager.Labels["longhorn.io/node"]] = append(byNode[manager.Labels["longhorn.io/node"]], manager)
	}
	holder := slices.IndexFunc(volumes, (*foreign.Volume).UsesV2Engine)
	for _, node := range nodes {
		blocker := v1beta1.Blocker{
			Reason:  reasons.InstanceManagerNotRunning,
			Object:  foreign.LonghornNodes.Ref(contract.LonghornNamespace, node.Name),
			Node:    node.Name,
			Message: "it has no instance manager with image " + image,
			Remedy:  "the node's pod of " + foreign.LonghornManager + " makes one once it runs: look at that pod and its log",
		}
		if i := slices.IndexFunc(byNode[node.Name], func(m *foreign.InstanceManager) bool { return !runs(m) }); i >= 0 {
			manager := byNode[node.Name][i]
			engine := manager.Labels[dataEngineLabel]
			blocker.Message = fmt.Sprintf("its %s instance manager %s, with image %s, is not running", engine, manager.Name, image)
			blocker.Remedy = fmt.Sprintf("its pod needs spare CPU, and an address on any storage network: kubectl events -n %s --for pod/%s", manager.Namespace, manager.Name)
			if engine == "v2" && holder >= 0 {
				blocker.Message += "; it cannot replace the old one while a v2 volume is attached"
				blocker.Remedy = "waiting will not help: " + replicas.StopUsers(volumes[holder])
			}
		} else if len(byNode[node.Name]) > 0 {
			continue
		}
		if !foreign.IsReady(node) {
			blocker.Remedy = bringBack(node)
		}
		blockers = append(blockers, blocker)
	}
	return blockers
}

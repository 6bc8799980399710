package clusterupgrade

import (
	"cmp"
	"context"
	"crypto/sha512"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// waitForLonghorn runs a check whenever Longhorn, the nodes or Harvester's Helm release change,
// with the image that the release gives one of Longhorn's components.
func waitForLonghorn(ctx context.Context, job *step.Job, component string, on step.Source,
	check func(ctx context.Context, image string, storageNodes int) ([]v1beta1.Blocker, error),
) error {
	return job.Wait(ctx, step.Wait{
		On: []step.Source{on, step.Objects(kube.Secrets, contract.HarvesterNamespace, helmrelease.Selector(harvesterChart))},
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			image, err := deployedLonghornImage(ctx, job, component)
			if err != nil {
				return nil, err
			}
			nodes, err := kube.Nodes.In(job.Client, "").List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			return check(ctx, image, len(slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !foreign.HostsVMs(node) })))
		},
	})
}

func deployedLonghornImage(ctx context.Context, job *step.Job, component string) (string, error) {
	history, err := helmrelease.Read(ctx, job.Client, contract.HarvesterNamespace, harvesterChart)
	if err != nil {
		return "", err
	}
	if history.Last() == nil {
		return "", fmt.Errorf("there is no Helm release %s/%s", contract.HarvesterNamespace, harvesterChart)
	}
	content, err := history.Last().Content()
	if err != nil {
		return "", err
	}
	return longhornImage(content, component)
}

func longhornImage(release *helmrelease.Content, component string) (string, error) {
	value := func(path ...string) string {
		return cmp.Or(textValue(release.Config, path...), textValue(release.Chart.Values, path...))
	}
	part := func(key string) string { return value("longhorn", "image", "longhorn", component, key) }
	if part("repository") == "" || part("tag") == "" {
		return "", fmt.Errorf("the values of Helm release %s/%s lack longhorn.image.longhorn.%s", contract.HarvesterNamespace, harvesterChart, component)
	}
	registry := cmp.Or(value("longhorn", "global", "imageRegistry"), part("registry"))
	return strings.TrimPrefix(registry+"/"+part("repository")+":"+part("tag"), "/"), nil
}

func waitForLonghornManager(ctx context.Context, job *step.Job) error {
	manager := awaited[appsv1.DaemonSet]{
		kind: kube.DaemonSets, namespace: contract.LonghornNamespace, name: "longhorn-manager",
		reason: "LonghornNotUpgraded", remedy: "look at its pods, and bring back any node that is not Ready",
	}
	return waitForLonghorn(ctx, job, "manager", step.Object(manager.kind, manager.namespace, manager.name),
		func(ctx context.Context, image string, storageNodes int) ([]v1beta1.Blocker, error) {
			daemonSet, err := manager.kind.In(job.Client, manager.namespace).Get(ctx, manager.name)
			if err != nil {
				return nil, err
			}
			return manager.blockers(managerProblem(daemonSet, image, storageNodes)), nil
		})
}

func managerProblem(daemonSet *appsv1.DaemonSet, image string, storageNodes int) string {
	status := daemonSet.Status
	wanted := max(int32(storageNodes), status.DesiredNumberScheduled)
	switch present := daemonSet.Spec.Template.Spec.Containers[0].Image; {
	case present != image:
		return fmt.Sprintf("it has image %s, not %s", present, image)
	case status.ObservedGeneration < daemonSet.Generation:
		return "its rollout has not begun"
	case status.UpdatedNumberScheduled < wanted || status.NumberReady < wanted:
		return fmt.Sprintf("of %d pods wanted, %d are new and %d ready", wanted, status.UpdatedNumberScheduled, status.NumberReady)
	}
	return ""
}

// waitForInstanceManagers waits until every node can be the target of a migration.
func waitForInstanceManagers(ctx context.Context, job *step.Job) error {
	return waitForLonghorn(ctx, job, "instanceManager", step.Objects(instanceManagers, contract.LonghornNamespace),
		func(ctx context.Context, image string, storageNodes int) ([]v1beta1.Blocker, error) {
			if storageNodes < 2 {
				return nil, nil
			}
			engines := []string{"v1"}
			if enabled, err := settingValue(ctx, foreign.Settings.In(job.Client, ""), "longhorn-v2-data-engine-enabled"); err != nil {
				return nil, err
			} else if enabled == "true" {
				engines = append(engines, "v2")
			}
			nodes, err := longhornNodes.In(job.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			managers, err := instanceManagers.In(job.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{
				LabelSelector: "longhorn.io/instance-manager-type=aio,longhorn.io/instance-manager-image=" + imageLabel(image),
			})
			return missingInstanceManagers(nodes, managers, engines, image), err
		})
}

// imageLabel is how Longhorn fits an instance manager's image into a label.
func imageLabel(image string) string {
	digest := sha512.Sum512([]byte(strings.Replace(strings.ReplaceAll(image, "/", "-"), ":", "-", 1)))
	return fmt.Sprintf("imi-%x", digest[:4])
}

func missingInstanceManagers(nodes []*metadataOnly, managers []*instanceManager, engines []string, image string) []v1beta1.Blocker {
	states := map[[2]string][]string{}
	for _, manager := range managers {
		place := [2]string{manager.Labels["longhorn.io/node"], manager.Labels["longhorn.io/data-engine"]}
		states[place] = append(states[place], manager.Status.CurrentState)
	}
	var blockers []v1beta1.Blocker
	for _, node := range nodes {
		for _, engine := range engines {
			if found := states[[2]string{node.Name, engine}]; !slices.Equal(found, []string{"running"}) {
				blockers = append(blockers, v1beta1.Blocker{
					Reason:  "InstanceManagerNotRunning",
					Object:  longhornNodes.Ref(node.Namespace, node.Name),
					Node:    node.Name,
					Message: fmt.Sprintf("it needs one running %s instance manager with image %s, and has %v", engine, image, found),
					Remedy:  "look at the node's instance-manager pods in longhorn-system: a new one needs spare CPU",
				})
			}
		}
	}
	return blockers
}

// Package fleet stands in for Fleet: its agent, and the ManagedCharts through
// which Harvester, KubeVirt and Longhorn get their new versions.
package fleet

import (
	"context"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/rancher"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	agentNamespace = "cattle-fleet-local-system"
	agentName      = "fleet-agent"
	// deployedFor is a digest of everything that calls for a new agent when it changes.
	deployedFor = "fleet.cattle.io/deployed-for"
)

var clusterKind = standin.Kind{APIVersion: "fleet.cattle.io/v1alpha1", Name: "Cluster"}

type fleetCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RedeployAgentGeneration int64 `json:"redeployAgentGeneration,omitempty"`
	} `json:"spec"`
	Status struct {
		AgentDeployedGeneration *int64             `json:"agentDeployedGeneration,omitempty"`
		AgentTLSMode            string             `json:"agentTLSMode,omitempty"`
		Conditions              standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type controllerConfig struct {
	APIServerURL string `json:"apiServerURL"`
	APIServerCA  string `json:"apiServerCA"`
	AgentTLSMode string `json:"agentTLSMode"`
}

// Register adds the stand-in's loops to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario) {
	registerConfigKeeper(cluster)
	i := &importer{}
	i.loop = cluster.NewLoop("Fleet agent", i.sync)
	i.clusters = standin.Watch[fleetCluster](i.loop, clusterKind)
	i.pods = standin.WatchSome(i.loop, standin.Pods, isControllerPod)
	i.configMaps = standin.WatchSome(i.loop, standin.ConfigMaps, isFleets)
	i.deployments = standin.WatchSome(i.loop, standin.Deployments, func(d *appsv1.Deployment) bool {
		return d.Namespace == standin.FleetSystem || d.Namespace == agentNamespace
	})
	registerCharts(cluster, s)
}

// importer deploys the agent anew on request, for a new configuration, and whenever the controller has restarted.
type importer struct {
	loop        *standin.Loop
	clusters    *standin.Store[fleetCluster]
	pods        *standin.Store[corev1.Pod]
	configMaps  *standin.Store[corev1.ConfigMap]
	deployments *standin.Store[appsv1.Deployment]
}

func isControllerPod(pod *corev1.Pod) bool {
	return pod.Namespace == standin.FleetSystem && pod.Labels["app"] == rancher.FleetController
}

func (i *importer) sync(ctx context.Context) error {
	cluster := i.clusters.Get(standin.FleetLocal, standin.LocalCluster)
	controller := i.deployments.Get(standin.FleetSystem, rancher.FleetController)
	configMap := i.configMaps.Get(standin.FleetSystem, rancher.FleetController)
	if cluster == nil || controller == nil || configMap == nil {
		return nil
	}
	var config controllerConfig
	if err := yaml.Unmarshal([]byte(configMap.Data["config"]), &config); err != nil {
		return err
	}
	if config.APIServerURL == "" {
		// Fleet only logs that it cannot import the cluster, and leaves the old agent.
		return nil
	}
	cause := standin.Digest(cluster.Spec.RedeployAgentGeneration, config)
	agent := i.deployments.Get(agentNamespace, agentName)
	if agent != nil && (agent.Annotations[deployedFor] != cause || i.controllerStartedAfter(agent.CreationTimestamp)) {
		// Clients tell the new agent by its creation time, which has whole seconds.
		if !i.loop.Reached(agent.CreationTimestamp.Add(time.Second)) {
			return nil
		}
		return i.deployments.Delete(ctx, agent)
	}
	agent, err := i.deployments.Ensure(ctx, newAgent(standin.ImageTag(controller), cause))
	if err != nil {
		return err
	}
	_, err = i.clusters.UpdateStatus(ctx, cluster, func(cluster *fleetCluster) {
		status := &cluster.Status
		status.AgentDeployedGeneration, status.AgentTLSMode = &cluster.Spec.RedeployAgentGeneration, config.AgentTLSMode
		status.Conditions.Put(standin.Condition{Type: "Imported", Status: metav1.ConditionTrue, LastUpdateTime: standin.Timestamp(agent.CreationTimestamp.Time)})
		status.Conditions.Set("Ready", true, "", "")
	})
	return err
}

func (i *importer) controllerStartedAfter(moment metav1.Time) bool {
	return len(i.pods.Select(func(pod *corev1.Pod) bool {
		return isControllerPod(pod) && standin.PodAlive(pod) && pod.Status.StartTime != nil && pod.Status.StartTime.After(moment.Time)
	})) > 0
}

func newAgent(tag, cause string) *appsv1.Deployment {
	agent := standin.Deployment(agentNamespace, agentName, "rancher/fleet-agent:"+tag)
	agent.Annotations = map[string]string{deployedFor: cause}
	// A template of its own keeps it apart from the ReplicaSet that is still being collected.
	agent.Spec.Template.Annotations = map[string]string{"fleet.cattle.io/deployed-at": strconv.FormatInt(time.Now().UnixNano(), 10)}
	return agent
}

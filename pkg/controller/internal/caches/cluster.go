// Package caches is the manager's view of the cluster: caches on a private scheme and lasso
// factory, so that it behaves the same alone and inside a program with its own types for our
// neighbours' kinds.
package caches

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rancher/lasso/pkg/controller"
	batchcontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/batch/v1"
	corecontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/core/v1"
	"github.com/rancher/wrangler/v3/pkg/generic"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	managementcontrollers "github.com/harvester/upgrade-manager/pkg/generated/controllers/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Cluster is the caches, the controllers over them, and a client for live reads and all writes.
type Cluster struct {
	Client  *kube.Client
	Records record.Store

	Plans            Cache[v1beta1.UpgradePlan]
	Nodes            Cache[corev1.Node]
	Jobs             Cache[batchv1.Job]
	Pods             Cache[corev1.Pod]
	PodWarnings      Cache[corev1.Event]
	Deployments      Cache[appsv1.Deployment]
	Services         Cache[corev1.Service]
	Images           Cache[foreign.Image]
	Upgrades         Cache[foreign.Upgrade]
	SUCPlans         Cache[foreign.SUCPlan]
	Provisioning     Cache[foreign.ProvisioningCluster]
	ControlPlanes    Cache[foreign.ControlPlane]
	Volumes          Cache[foreign.Volume]
	Engines          Cache[foreign.Engine]
	Replicas         Cache[foreign.Replica]
	InstanceManagers Cache[foreign.InstanceManager]
	MachinePlans     MachinePlans
	RecordMaps       Cache[corev1.ConfigMap]
	// VMs has their launcher pods.
	VMs Cache[foreign.PodLoad]

	PlanController   managementcontrollers.UpgradePlanController
	JobController    batchcontrollers.JobController
	NodeController   corecontrollers.NodeController
	SecretController generic.ControllerInterface[*MachinePlan, *metav1.PartialObjectMetadataList]

	factory, launchers controller.SharedControllerFactory
	filled             []func() bool
	// parsed spares every pass and handler the parsing of a record that has not changed.
	parsed atomic.Pointer[record.Record]
}

// New prepares the caches. Nothing is read until Fill.
func New(config *rest.Config) (*Cluster, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	config = withoutMachinePlanData(config)
	metadataClient, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Client: client, Records: record.NewStore(client)}

	ours := scope{labels: contract.PlanLabel}
	harvester := scope{namespace: contract.HarvesterNamespace}
	oursInHarvester := scope{namespace: contract.HarvesterNamespace, labels: contract.PlanLabel}
	localCluster := scope{namespace: contract.FleetNamespace, fields: "metadata.name=" + foreign.LocalCluster}
	longhorn := scope{namespace: contract.LonghornNamespace}

	b := newBuilder()
	declare(b, &c.Plans, kube.UpgradePlans, &v1beta1.UpgradePlanList{}, scope{clusterScoped: true})
	declare(b, &c.Nodes, kube.Nodes, &corev1.NodeList{}, scope{clusterScoped: true})
	declare(b, &c.Jobs, kube.Jobs, &batchv1.JobList{}, ours)
	declare(b, &c.Pods, kube.Pods, &corev1.PodList{}, ours)
	declare(b, &c.PodWarnings, kube.Events, &corev1.EventList{},
		scope{namespace: contract.HarvesterNamespace, fields: "type=Warning,involvedObject.kind=Pod"})
	declare(b, &c.Deployments, kube.Deployments, &appsv1.DeploymentList{}, oursInHarvester)
	declare(b, &c.Services, kube.Services, &corev1.ServiceList{}, oursInHarvester)
	declare(b, &c.Images, foreign.Images, &foreign.ImageList{}, harvester)
	declare(b, &c.Upgrades, foreign.Upgrades, &foreign.UpgradeList{}, harvester)
	declare(b, &c.SUCPlans, foreign.SUCPlans, &foreign.SUCPlanList{}, scope{namespace: contract.RancherNamespace, labels: contract.PlanLabel})
	declare(b, &c.Provisioning, foreign.ProvisioningClusters, &foreign.ProvisioningClusterList{}, localCluster)
	declare(b, &c.ControlPlanes, foreign.ControlPlanes, &foreign.ControlPlaneList{}, localCluster)
	declare(b, &c.Volumes, foreign.Volumes, &foreign.VolumeList{}, longhorn)
	declare(b, &c.Engines, foreign.Engines, &foreign.EngineList{}, longhorn)
	declare(b, &c.Replicas, foreign.Replicas, &foreign.ReplicaList{}, longhorn)
	declare(b, &c.InstanceManagers, foreign.InstanceManagers, &foreign.InstanceManagerList{}, longhorn)
	declare(b, &c.RecordMaps, kube.ConfigMaps, &corev1.ConfigMapList{}, scope{namespace: contract.HarvesterNamespace, fields: "metadata.name=" + record.Name})
	declare(b, &c.MachinePlans.Cache, machinePlanKind, &metav1.PartialObjectMetadataList{},
		scope{namespace: contract.FleetNamespace, fields: "type=" + foreign.MachinePlanSecretType})
	if c.factory, err = b.build(config); err != nil {
		return nil, err
	}
	// A factory holds each kind once, and the first has our own pods.
	second := newBuilder()
	declare(second, &c.VMs, foreign.PodLoads, &foreign.PodLoadList{}, scope{labels: foreign.Launchers, fields: foreign.LivePods})
	if c.launchers, err = second.build(config); err != nil {
		return nil, err
	}
	c.filled = append(b.filled, second.filled...)
	if err := c.MachinePlans.prepare(metadataClient); err != nil {
		return nil, err
	}
	if err := c.indexNodes(); err != nil {
		return nil, err
	}

	if err := c.Pods.index(byJob, func(pod *corev1.Pod) string { return pod.Labels[batchv1.ControllerUidLabel] }); err != nil {
		return nil, err
	}

	c.PlanController = managementcontrollers.New(c.factory).UpgradePlan()
	c.JobController = batchcontrollers.New(c.factory).Job()
	c.NodeController = corecontrollers.New(c.factory).Node()
	c.SecretController = generic.NewController[*MachinePlan, *metav1.PartialObjectMetadataList](
		machinePlanKind.GVK(), machinePlanKind.Resource, true, c.factory)
	return c, nil
}

// Fill starts the caches, and keeps them current until ctx ends. It returns at once.
func (c *Cluster) Fill(ctx context.Context) error {
	return errors.Join(c.factory.SharedCacheFactory().Start(ctx), c.launchers.SharedCacheFactory().Start(ctx))
}

// Start, which follows Fill, starts the handlers once the caches are full. It waits for kinds that
// are not installed yet.
func (c *Cluster) Start(ctx context.Context, workers int) error {
	// Lasso looks only every 100 ms, and after an eviction Rancher may be waiting for us already.
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Second, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(c.filled, func(filled func() bool) bool { return !filled() }), nil
	})
	c.launchers.SharedCacheFactory().WaitForCacheSync(ctx)
	return c.factory.Start(ctx, workers)
}

// Record returns the record as last seen or written, or nil if the cache has none. It is shared, and
// must not be changed.
func (c *Cluster) Record() (*record.Record, error) {
	configMap := c.RecordMaps.Get(contract.HarvesterNamespace, record.Name)
	if configMap == nil {
		return nil, nil
	}
	if known := c.parsed.Load(); known != nil && known.ConfigMap().ResourceVersion == configMap.ResourceVersion {
		return known, nil
	}
	parsed, err := record.Parse(configMap)
	c.parsed.Store(parsed)
	return parsed, err
}

const byJob = "job"

// PodsOf lists a Job's pods.
func (c *Cluster) PodsOf(job *batchv1.Job) []*corev1.Pod {
	return c.Pods.matching(byJob, string(job.UID))
}

package clusterupgrade

import (
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func kind[T any](group, version, name, resource string) kube.Kind[T] {
	return kube.Kind[T]{Group: group, Version: version, Kind: name, Resource: resource}
}

// untyped reads a kind whole, for a change inside a list, which a patch replaces whole.
func untyped[T any](k kube.Kind[T]) kube.Kind[kube.Untyped] {
	return kind[kube.Untyped](k.Group, k.Version, k.Kind, k.Resource)
}

type metadataOnly = metav1.PartialObjectMetadata

// The kinds that only the cluster upgrade meets.
var (
	rancherSettings    = kind[foreign.Setting]("management.cattle.io", "v3", "Setting", "settings")
	managementClusters = kind[metadataOnly]("management.cattle.io", "v3", "Cluster", "clusters")
	clusterRepos       = kind[clusterRepo]("catalog.cattle.io", "v1", "ClusterRepo", "clusterrepos")
	fleetClusters      = kind[fleetCluster]("fleet.cattle.io", "v1alpha1", "Cluster", "clusters")
	chartBundles       = kind[chartBundle]("fleet.cattle.io", "v1alpha1", "Bundle", "bundles")
	helmChartConfigs   = kind[helmChartConfig]("helm.cattle.io", "v1", "HelmChartConfig", "helmchartconfigs")
	longhornNodes      = foreign.LonghornKind[metadataOnly]("Node", "nodes")
	instanceManagers   = foreign.LonghornKind[instanceManager]("InstanceManager", "instancemanagers")

	crds               = kind[metadataOnly]("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions")
	ingresses          = kind[networkingv1.Ingress]("networking.k8s.io", "v1", "Ingress", "ingresses")
	ingressClasses     = kind[networkingv1.IngressClass]("networking.k8s.io", "v1", "IngressClass", "ingressclasses")
	storageClasses     = kind[storagev1.StorageClass]("storage.k8s.io", "v1", "StorageClass", "storageclasses")
	mutatingWebhooks   = kind[metadataOnly](admissionGroup, "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
	validatingWebhooks = kind[metadataOnly](admissionGroup, "v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
)

// Four kinds are called Cluster, so these go by the names that kubectl takes.
var (
	localFleetCluster        = v1beta1.ObjectReference{Kind: "clusters.fleet.cattle.io", Namespace: contract.FleetNamespace, Name: foreign.LocalCluster}
	localProvisioningCluster = v1beta1.ObjectReference{Kind: "clusters.provisioning.cattle.io", Namespace: contract.FleetNamespace, Name: foreign.LocalCluster}
	localManagementCluster   = v1beta1.ObjectReference{Kind: "clusters.management.cattle.io", Name: foreign.LocalCluster}
)

const admissionGroup = "admissionregistration.k8s.io"

type clusterRepo struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ForceUpdate metav1.Time `json:"forceUpdate,omitzero"`
		Enabled     *bool       `json:"enabled,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		DownloadTime       metav1.Time        `json:"downloadTime"`
		Conditions         foreign.Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

// chartBundle is what Rancher has made of a ManagedChart.
type chartBundle struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Paused bool `json:"paused,omitempty"`
		Helm   struct {
			Version        string `json:"version,omitempty"`
			TimeoutSeconds int    `json:"timeoutSeconds,omitempty"`
		} `json:"helm"`
	} `json:"spec"`
	Status foreign.BundleStatus `json:"status"`
}

type fleetCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RedeployAgentGeneration int64 `json:"redeployAgentGeneration,omitempty"`
	} `json:"spec"`
	Status struct {
		AgentDeployedGeneration int64              `json:"agentDeployedGeneration,omitempty"`
		Conditions              foreign.Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

type helmChartConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		FailurePolicy string `json:"failurePolicy,omitempty"`
		ValuesContent string `json:"valuesContent,omitempty"`
	} `json:"spec"`
}

type instanceManager struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		CurrentState string `json:"currentState,omitempty"`
	} `json:"status"`
}

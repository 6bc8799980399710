package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Metadata is an object of which only the metadata is read.
type Metadata = metav1.PartialObjectMetadata

const admissionGroup = "admissionregistration.k8s.io"

// Kubernetes' own kinds, and ours.
var (
	ConfigMaps        = Kind[corev1.ConfigMap]{"", "v1", "ConfigMap", "configmaps"}
	Events            = Kind[corev1.Event]{"", "v1", "Event", "events"}
	Nodes             = Kind[corev1.Node]{"", "v1", "Node", "nodes"}
	Pods              = Kind[corev1.Pod]{"", "v1", "Pod", "pods"}
	Quotas            = Kind[corev1.ResourceQuota]{"", "v1", "ResourceQuota", "resourcequotas"}
	Secrets           = Kind[corev1.Secret]{"", "v1", "Secret", "secrets"}
	Services          = Kind[corev1.Service]{"", "v1", "Service", "services"}
	VolumeClaims      = Kind[corev1.PersistentVolumeClaim]{"", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"}
	DaemonSets        = Kind[appsv1.DaemonSet]{"apps", "v1", "DaemonSet", "daemonsets"}
	Deployments       = Kind[appsv1.Deployment]{"apps", "v1", "Deployment", "deployments"}
	Jobs              = Kind[batchv1.Job]{"batch", "v1", "Job", "jobs"}
	DisruptionBudgets = Kind[policyv1.PodDisruptionBudget]{"policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"}

	ClusterRoles   = Kind[rbacv1.ClusterRole]{rbacv1.GroupName, "v1", "ClusterRole", "clusterroles"}
	EndpointSlices = Kind[discoveryv1.EndpointSlice]{discoveryv1.GroupName, "v1", "EndpointSlice", "endpointslices"}
	Ingresses      = Kind[networkingv1.Ingress]{networkingv1.GroupName, "v1", "Ingress", "ingresses"}
	IngressClasses = Kind[networkingv1.IngressClass]{networkingv1.GroupName, "v1", "IngressClass", "ingressclasses"}
	Leases         = Kind[coordinationv1.Lease]{coordinationv1.GroupName, "v1", "Lease", "leases"}
	StorageClasses = Kind[storagev1.StorageClass]{storagev1.GroupName, "v1", "StorageClass", "storageclasses"}

	CRDs               = Kind[Metadata]{"apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"}
	MutatingWebhooks   = Kind[Metadata]{admissionGroup, "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"}
	ValidatingWebhooks = Kind[Metadata]{admissionGroup, "v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"}

	UpgradePlans    = Kind[v1beta1.UpgradePlan]{"management.harvesterhci.io", "v1beta1", "UpgradePlan", "upgradeplans"}
	ClusterVersions = Kind[v1beta1.Version]{"management.harvesterhci.io", "v1beta1", "Version", "versions"}
)

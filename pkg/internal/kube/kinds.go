package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Kubernetes' own kinds, and ours.
var (
	ConfigMaps        = Kind[corev1.ConfigMap]{"", "v1", "ConfigMap", "configmaps"}
	Events            = Kind[corev1.Event]{"", "v1", "Event", "events"}
	Nodes             = Kind[corev1.Node]{"", "v1", "Node", "nodes"}
	Pods              = Kind[corev1.Pod]{"", "v1", "Pod", "pods"}
	Secrets           = Kind[corev1.Secret]{"", "v1", "Secret", "secrets"}
	Services          = Kind[corev1.Service]{"", "v1", "Service", "services"}
	VolumeClaims      = Kind[corev1.PersistentVolumeClaim]{"", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"}
	DaemonSets        = Kind[appsv1.DaemonSet]{"apps", "v1", "DaemonSet", "daemonsets"}
	Deployments       = Kind[appsv1.Deployment]{"apps", "v1", "Deployment", "deployments"}
	Jobs              = Kind[batchv1.Job]{"batch", "v1", "Job", "jobs"}
	DisruptionBudgets = Kind[policyv1.PodDisruptionBudget]{"policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"}

	UpgradePlans    = Kind[v1beta1.UpgradePlan]{"management.harvesterhci.io", "v1beta1", "UpgradePlan", "upgradeplans"}
	ClusterVersions = Kind[v1beta1.Version]{"management.harvesterhci.io", "v1beta1", "Version", "versions"}
)

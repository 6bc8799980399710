package foreign

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

func harvesterKind[T any](kind, resource string) kube.Kind[T] {
	return kube.Kind[T]{Group: "harvesterhci.io", Version: "v1beta1", Kind: kind, Resource: resource}
}

// Harvester's kinds.
var (
	Versions = harvesterKind[Version]("Version", "versions")
	Images   = harvesterKind[Image]("VirtualMachineImage", "virtualmachineimages")
	Settings = harvesterKind[Setting]("Setting", "settings")
	Addons   = harvesterKind[Addon]("Addon", "addons")
	Upgrades = harvesterKind[Upgrade]("Upgrade", "upgrades")
)

// Version says where a release's ISO is.
type Version struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              v1beta1.VersionSnapshot `json:"spec"`
}

// ServerVersionSetting holds the running Harvester version. It changes in mid-upgrade.
const ServerVersionSetting = "server-version"

// Setting is a setting of Harvester, Rancher or Longhorn.
type Setting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Value             string `json:"value,omitempty"`
	Default           string `json:"default,omitempty"`
}

// UpgradeImageAnnotation, set to exactly "True", gives an image a volume that several pods can mount.
const UpgradeImageAnnotation = "harvesterhci.io/os-upgrade-image"

// Image is a VirtualMachineImage. Its volume claim has the same name and holds the file disk.img.
// +kubebuilder:object:root=true
type Image struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ImageSpec    `json:"spec"`
	Status            *ImageStatus `json:"status,omitempty"`
}

// ImageSpec says where an image comes from.
// +kubebuilder:object:generate=true
type ImageSpec struct {
	DisplayName            string `json:"displayName"`
	Backend                string `json:"backend,omitempty"`
	SourceType             string `json:"sourceType"`
	URL                    string `json:"url,omitempty"`
	Checksum               string `json:"checksum,omitempty"`
	Retry                  int    `json:"retry,omitempty"`
	TargetStorageClassName string `json:"targetStorageClassName,omitempty"`
}

// ImageStatus is the progress of an import.
// +kubebuilder:object:generate=true
type ImageStatus struct {
	Progress   int        `json:"progress,omitempty"`
	Size       int64      `json:"size,omitempty"`
	Conditions Conditions `json:"conditions,omitempty"`
}

// Addon is an optional part of Harvester.
type Addon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Repo          string `json:"repo"`
		Chart         string `json:"chart"`
		Version       string `json:"version"`
		Enabled       bool   `json:"enabled"`
		ValuesContent string `json:"valuesContent"`
	} `json:"spec"`
	Status struct {
		Status     string     `json:"status,omitempty"`
		Conditions Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

// Upgrade is Harvester's built-in upgrade, which keeps its state in labels.
// +kubebuilder:object:root=true
type Upgrade struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

// Active reports whether Harvester's own controller is running the upgrade, or has yet to clean
// up after it. That cleanup strips Rancher's drain hooks, whoever set them.
func (u *Upgrade) Active() bool {
	state := u.Labels["harvesterhci.io/upgradeState"]
	return state != "Succeeded" && state != "Failed" || u.Labels["harvesterhci.io/upgradeCleanup"] == "Pending"
}

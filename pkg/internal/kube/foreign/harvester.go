package foreign

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

func harvesterKind[T any](kind, resource string) kube.Kind[T] {
	return kube.Kind[T]{Group: "harvesterhci.io", Version: "v1beta1", Kind: kind, Resource: resource}
}

// Harvester's kinds.
var (
	Versions    = harvesterKind[Version]("Version", "versions")
	Images      = harvesterKind[Image]("VirtualMachineImage", "virtualmachineimages")
	Settings    = harvesterKind[Setting]("Setting", "settings")
	Addons      = harvesterKind[Addon]("Addon", "addons")
	Upgrades    = harvesterKind[Upgrade]("Upgrade", "upgrades")
	UpgradeLogs = harvesterKind[kube.Metadata]("UpgradeLog", "upgradelogs")

	Backups         = harvesterKind[Backup]("VirtualMachineBackup", "virtualmachinebackups")
	BackupSchedules = harvesterKind[BackupSchedule]("ScheduleVMBackup", "schedulevmbackups")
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

// Backup is a backup or a snapshot of a VM.
type Backup struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ReadyToUse bool      `json:"readyToUse"`
		Error      *struct{} `json:"error"`
	} `json:"status"`
}

// BackupSchedule makes Backups at set times.
type BackupSchedule struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend *bool `json:"suspend,omitempty"`
	} `json:"spec"`
	Status struct {
		Suspended bool `json:"suspended"`
	} `json:"status"`
}

// Upgrade is Harvester's built-in upgrade, which keeps its state in labels.
// +kubebuilder:object:root=true
type Upgrade struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

// UpgradeStateLabel is where a built-in Upgrade keeps its state.
const UpgradeStateLabel = "harvesterhci.io/upgradeState"

// Active reports whether the Upgrade has yet to end, or to be cleaned up after.
func (u *Upgrade) Active() bool {
	state := u.Labels[UpgradeStateLabel]
	return state != "Succeeded" && state != "Failed" || u.CleaningUp()
}

// CleaningUp reports whether Harvester has yet to clean up. That strips Rancher's drain hooks, whoever set them.
func (u *Upgrade) CleaningUp() bool { return u.Labels["harvesterhci.io/upgradeCleanup"] == "Pending" }

// Unclaimed reports whether the Upgrade is as the dashboard made it: no controller has taken it up.
func (u *Upgrade) Unclaimed() bool { return u.Labels[UpgradeStateLabel] == "" }

// RunByHarvester reports whether Harvester's own controller is running the Upgrade, or is about to.
// convertsUpgrades says that an unclaimed one becomes a plan instead.
func (u *Upgrade) RunByHarvester(convertsUpgrades bool) bool {
	if MirrorsPlan(u) || convertsUpgrades && u.Unclaimed() {
		return false
	}
	return u.Active()
}

// MirrorsPlan reports whether an Upgrade only shows a plan's progress, and is not run by Harvester.
func MirrorsPlan(upgrade metav1.Object) bool {
	return upgrade.GetAnnotations()[contract.PlanLabel] != ""
}

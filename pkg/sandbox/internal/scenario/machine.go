package scenario

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// EveryHost is the key under which a Host applies to all nodes.
const EveryHost = "*"

// ISOFault is a way in which the offered ISO is bad.
type ISOFault string

// The faults of an ISO.
const (
	WrongChecksum    ISOFault = "wrong-checksum"
	HTMLPage         ISOFault = "html"
	Truncated        ISOFault = "truncated"
	NetInstall       ISOFault = "net-install"
	OtherArch        ISOFault = "other-arch"
	ReleaseLacksKeys ISOFault = "release-lacks-keys"
	// NotFound is a 404 short enough for Harvester to give up on.
	NotFound ISOFault = "not-found"
	// NotFoundPage is a 404 long enough to pass for an image, whose import then never ends.
	NotFoundPage ISOFault = "not-found-page"
)

// ISO describes the ISO that the sandbox serves.
type ISO struct {
	Fault ISOFault `json:"fault,omitempty"`
	// ToolkitImage is an image of the toolkit that the ISO brings.
	ToolkitImage string `json:"toolkitImage,omitempty"`
	// OtherToolkitImage is an image of upstream's toolkit that the ISO brings.
	OtherToolkitImage string `json:"otherToolkitImage,omitempty"`
	// SourceList is "missing" for an ISO that has no image list of the source release.
	SourceList string `json:"sourceList,omitempty"`
	// CurrentList is "empty" for an ISO whose own image list has no lines.
	CurrentList string `json:"currentList,omitempty"`
	// HoldImport keeps images importing for ever.
	HoldImport bool `json:"holdImport,omitempty"`
}

// Host says how a node's machine differs from a healthy one.
type Host struct {
	DiskUsedPercent int  `json:"diskUsedPercent,omitempty"`
	BootOldOS       bool `json:"bootOldOS,omitempty"`
	Multipath       bool `json:"multipath,omitempty"`
	// StatePartition is the size of COS_STATE. The installer makes it 15Gi.
	StatePartition *resource.Quantity `json:"statePartition,omitempty"`
	// BootTime is how long a reboot keeps it down.
	BootTime metav1.Duration `json:"bootTime,omitzero"`
	// FailCommands and HoldCommands name a program and any words that must be among its arguments.
	FailCommands []string `json:"failCommands,omitempty"`
	HoldCommands []string `json:"holdCommands,omitempty"`
	// FailPods names subcommands of the toolkit whose pods fail for good.
	FailPods []string `json:"failPods,omitempty"`
}

// HostOf returns what the scenario says of one node's machine.
func (s *Scenario) HostOf(node string) Host {
	own, shared := s.Hosts[node], s.Hosts[EveryHost]
	return Host{
		DiskUsedPercent: cmp.Or(own.DiskUsedPercent, shared.DiskUsedPercent),
		BootOldOS:       own.BootOldOS || shared.BootOldOS,
		Multipath:       own.Multipath || shared.Multipath,
		StatePartition:  cmp.Or(own.StatePartition, shared.StatePartition, resource.NewQuantity(15<<30, resource.BinarySI)),
		BootTime:        cmp.Or(own.BootTime, shared.BootTime),
		FailCommands:    slices.Concat(own.FailCommands, shared.FailCommands),
		HoldCommands:    slices.Concat(own.HoldCommands, shared.HoldCommands),
		FailPods:        slices.Concat(own.FailPods, shared.FailPods),
	}
}

func (s *Scenario) validateMachines() field.ErrorList {
	iso := field.NewPath("iso")
	errs := slices.Concat(
		oneOf(iso.Child("fault"), s.ISO.Fault, "", WrongChecksum, HTMLPage, Truncated, NetInstall, OtherArch, ReleaseLacksKeys, NotFound, NotFoundPage),
		oneOf(iso.Child("sourceList"), s.ISO.SourceList, "", "present", "missing"),
		oneOf(iso.Child("currentList"), s.ISO.CurrentList, "", "present", "empty"),
		oneOf(field.NewPath("manager", "logLevel"), s.Manager.LogLevel, "", "error", "warn", "info", "debug", "trace"),
		notNegative(field.NewPath("manager", "capiWindow"), s.Manager.CAPIWindow.Duration),
	)
	if image := s.ISO.ToolkitImage; image != "" && !strings.Contains(image, "upgrade-toolkit") {
		errs = append(errs, field.Invalid(iso.Child("toolkitImage"), image, `its repository must contain "upgrade-toolkit"`))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Hosts)) {
		path, host := field.NewPath("hosts").Key(name), s.Hosts[name]
		if name != EveryHost && !s.HasNode(name) {
			errs = append(errs, field.NotFound(path, name))
		}
		if host.DiskUsedPercent < 0 || host.DiskUsedPercent > 100 {
			errs = append(errs, field.Invalid(path.Child("diskUsedPercent"), host.DiskUsedPercent, "must be a percentage"))
		}
		if size := host.StatePartition; size != nil && size.Sign() <= 0 {
			errs = append(errs, field.Invalid(path.Child("statePartition"), size.String(), "must be a size such as 8Gi"))
		}
		errs = append(errs, notNegative(path.Child("bootTime"), host.BootTime.Duration)...)
		for _, command := range slices.Concat(host.FailCommands, host.HoldCommands) {
			errs = append(errs, validCommand(path, command)...)
		}
		for _, subcommand := range host.FailPods {
			errs = append(errs, oneOf(path.Child("failPods"), subcommand, subcommands...)...)
		}
	}
	return errs
}

var subcommands = []string{
	"cleanup", "cluster-upgrade", "hold-agent", "inspect-cluster", "inspect-host", "post-drain", "pre-drain", "preload", "repo", "restore-vm", "single-node-upgrade", "skip-manifests",
}

func validCommand(path *field.Path, command string) field.ErrorList {
	program, _, _ := strings.Cut(command, " ")
	return oneOf(path, program, "blkid", "crictl", "ctr", "du", "elemental", "fallocate", "grub2-editenv", "kubectl", "mount", "nproc", "reboot", "stat", "systemctl", "umount")
}

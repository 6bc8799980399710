package scenario

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxNodes keeps a typing error from starting thousands of hosts.
const maxNodes = 200

// Versions become image tags and file names.
var versionPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+-]{0,62}$`)

// AddonNames are the add-ons that a cluster has.
var AddonNames = []string{
	"descheduler", "harvester-seeder", "kubeovn-operator", "nvidia-driver-toolkit",
	"pcidevices-controller", "rancher-logging", "rancher-monitoring", "vm-import-controller",
}

func (s *Scenario) validate() field.ErrorList {
	errs := slices.Concat(
		validVersion(field.NewPath("from"), s.From),
		validVersion(field.NewPath("release", "harvester"), s.Release.Harvester),
		validVersion(field.NewPath("release", "kubernetes"), s.Release.Kubernetes),
		validVersion(field.NewPath("release", "rancher"), s.Release.Rancher),
		s.validateNodes(),
		s.validateWorkloads(),
		s.validateRancher(),
		s.validateFleet(),
		s.validateSUC(),
		s.validateLonghorn(),
		s.validateKubeVirt(),
		s.validateMachines(),
		s.validateIncidents(),
		notNegative(field.NewPath("manager", "replicas"), s.Manager.Replicas),
	)
	if plan := bytes.TrimSpace(s.Plan); len(plan) > 0 && plan[0] != '{' && string(plan) != "null" {
		errs = append(errs, field.Invalid(field.NewPath("plan"), string(plan), "must be a map of UpgradePlan spec fields"))
	}
	if s.Manager.NoHealing && s.Manager.Embedded {
		errs = append(errs, field.Forbidden(field.NewPath("manager", "noHealing"), "it is a value of the chart, which an embedded manager lacks"))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Addons)) {
		errs = append(errs, oneOf(field.NewPath("addons"), name, AddonNames...)...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		errs = append(errs, invalid(field.NewPath("settings"), name, validation.IsDNS1123Subdomain(name))...)
	}
	return errs
}

func (s *Scenario) validateNodes() field.ErrorList {
	path := field.NewPath("nodes")
	if len(s.Nodes) > maxNodes {
		return field.ErrorList{field.TooMany(path, len(s.Nodes), maxNodes)}
	}
	var errs field.ErrorList
	names := seen{}
	for i, node := range s.Nodes {
		path := path.Index(i)
		errs = slices.Concat(errs,
			invalid(path.Child("name"), node.Name, validation.IsDNS1123Subdomain(node.Name)),
			// The name is also the value of the hostname label.
			invalid(path.Child("name"), node.Name, validation.IsValidLabelValue(node.Name)),
			names.once(path.Child("name"), node.Name),
			oneOf(path.Child("role"), node.Role, Management, Worker, Witness),
			metav1validation.ValidateLabels(node.Labels, path.Child("labels")),
		)
	}
	if !slices.ContainsFunc(s.Nodes, func(node Node) bool { return node.Role == Management }) {
		errs = append(errs, field.Required(path, "a cluster needs a management node"))
	}
	return errs
}

func (s *Scenario) validateWorkloads() field.ErrorList {
	var errs field.ErrorList
	claims := seen{}
	for i, vm := range s.VMs {
		path := field.NewPath("vms").Index(i)
		errs = slices.Concat(errs,
			invalid(path.Child("name"), vm.Name, validation.IsDNS1123Label(vm.Name)),
			invalid(path.Child("namespace"), vm.Namespace, validation.IsDNS1123Label(vm.Namespace)),
			invalid(path.Child("name"), vm.Volume(), validation.IsValidLabelValue(vm.Volume())),
			claims.once(path.Child("name"), vm.Namespace+"/"+vm.Claim()),
			notNegative(path.Child("replicas"), vm.Replicas),
			notNegative(path.Child("cores"), vm.Cores),
			metav1validation.ValidateLabels(vm.NodeSelector, path.Child("nodeSelector")),
			invalid(path.Child("antiAffinity"), vm.AntiAffinity, validation.IsValidLabelValue(vm.AntiAffinity)),
			oneOf(path.Child("evictionStrategy"), vm.EvictionStrategy, "LiveMigrate", "LiveMigrateIfPossible", "None", "External"),
			oneOf(path.Child("runStrategy"), vm.RunStrategy, "Always", "RerunOnFailure", "Manual"),
		)
		if !slices.Contains(s.hostsFor(vm), vm.Node) {
			errs = append(errs, field.Invalid(path.Child("node"), vm.Node, "must be a node that is no witness and matches the VM's node selector"))
		}
		errs = append(errs, s.validateReplicaNodes(path, vm.ReplicaNodes, vm.Replicas)...)
		if memory, err := resource.ParseQuantity(vm.Memory); err != nil || memory.Sign() <= 0 {
			errs = append(errs, field.Invalid(path.Child("memory"), vm.Memory, "must be a positive quantity such as 16Gi"))
		}
		if vm.Paused && vm.Stopped {
			errs = append(errs, field.Invalid(path.Child("paused"), true, "a stopped VM cannot be paused"))
		}
	}
	for i, volume := range s.Volumes {
		path := field.NewPath("volumes").Index(i)
		errs = slices.Concat(errs,
			invalid(path.Child("name"), volume.Name, validation.IsDNS1123Label(volume.Name)),
			claims.once(path.Child("name"), "default/"+volume.Name),
			notNegative(path.Child("replicas"), volume.Replicas),
			s.validateReplicaNodes(path, volume.ReplicaNodes, volume.Replicas),
		)
	}
	return errs
}

func (s *Scenario) validateReplicaNodes(path *field.Path, nodes []string, replicas int) (errs field.ErrorList) {
	for i, node := range nodes {
		if i >= replicas || !slices.Contains(s.StorageNodes(), node) || slices.Index(nodes, node) < i {
			errs = append(errs, field.Invalid(path.Child("replicaNodes").Index(i), node, "must be a different storage node for each replica"))
		}
	}
	return errs
}

func (s *Scenario) knownNodes(path *field.Path, names []string) field.ErrorList {
	var errs field.ErrorList
	for i, name := range names {
		if !s.HasNode(name) {
			errs = append(errs, field.NotFound(path.Index(i), name))
		}
	}
	return errs
}

type seen map[string]bool

func (s seen) once(path *field.Path, value string) field.ErrorList {
	if s[value] {
		return field.ErrorList{field.Duplicate(path, value)}
	}
	s[value] = true
	return nil
}

func invalid(path *field.Path, value string, problems []string) field.ErrorList {
	if len(problems) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value, problems[0])}
}

func validVersion(path *field.Path, version string) field.ErrorList {
	if versionPattern.MatchString(version) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, version, "must be a version such as v1.8.0, or a development build such as master-head")}
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

func notNegative[T int | int32 | time.Duration](path *field.Path, value T) field.ErrorList {
	if value >= 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value, "must not be negative")}
}

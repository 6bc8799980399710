package judge

import "strings"

// hostJob is a Job of system-upgrade-controller. Its name holds a hash that differs from run to run.
type hostJob struct {
	Metadata struct {
		Labels struct {
			Plan string `json:"upgrade.cattle.io/plan"`
			Node string `json:"upgrade.cattle.io/node"`
		}
	}
}

var hostJobs = kindOf[hostJob]("batch/v1", "cattle-system", "jobs", "")

type rancherSecret struct {
	Metadata struct {
		Annotations struct {
			Hook string `json:"helm.sh/hook"`
		}
	}
}

var rancherSecrets = kindOf[rancherSecret]("v1", "cattle-system", "secrets", "type!=helm.sh/release.v1")

// countedOnly are further kinds of which an upgrade creates objects. No rule reads them.
var countedOnly = []*source{
	hostJobs.source,
	rancherSecrets.source,
	kindOf[present]("v1", "", "persistentvolumeclaims", "").source,
	kindOf[present]("harvesterhci.io/v1beta1", "", "settings", "").source,
	kindOf[present]("helm.cattle.io/v1", "", "helmchartconfigs", "").source,
}

// Counts say how often things happened. Faults must not change them.
type Counts struct {
	// Created is by "resource namespace/name".
	Created map[string]int `json:"created"`
	// Drained is by node, and Stopped by a VM's namespace/name.
	Drained map[string]int `json:"drained"`
	Stopped map[string]int `json:"stopped"`
}

// count takes observations that are in order.
func count(observations []observation) Counts {
	counts := Counts{Created: map[string]int{}, Drained: map[string]int{}, Stopped: map[string]int{}}
	nodeOfMachine := map[string]string{}
	known := map[*source]map[string]*object{}
	for _, o := range observations {
		if o.source == nil {
			continue
		}
		if known[o.source] == nil {
			known[o.source] = map[string]*object{}
		}
		before := known[o.source][o.key]
		known[o.source][o.key] = o.object
		if o.source == nodes.source && o.object != nil {
			nodeOfMachine[nodes.viewOf(o.object).Metadata.Annotations.Machine] = o.key
		}
		if o.revision == 0 {
			continue
		}
		e := &event{observation: o, before: before}
		if e.created() && !madeForEachTry(o) {
			counts.Created[stableName(o)]++
		}
		if was, is, ok := machinePlans.written(e); ok && is.busy() && !was.busy() {
			counts.Drained[nodeOfMachine[is.Metadata.Labels.Machine]]++
		}
		if o.source == instances.source && e.deleted() {
			counts.Stopped[o.key]++
		}
	}
	return counts
}

// madeForEachTry is true of a pod's kept log and of a Helm hook. Like pods and Helm's release
// Secrets, they are not counted.
func madeForEachTry(o observation) bool {
	return o.source == configMaps.source && strings.HasSuffix(o.key, "-log") ||
		o.source == rancherSecrets.source && rancherSecrets.viewOf(o.object).Metadata.Annotations.Hook != ""
}

func stableName(o observation) string {
	if o.source == hostJobs.source {
		labels := hostJobs.viewOf(o.object).Metadata.Labels
		return "jobs of plan " + labels.Plan + " on " + labels.Node
	}
	return o.source.resource + " " + o.key
}

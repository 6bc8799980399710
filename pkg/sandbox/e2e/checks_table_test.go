package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	builtInUpgrades = kind{"harvesterhci.io/v1beta1", "Upgrade", harvesterSystem}
	vmBackups       = kind{"harvesterhci.io/v1beta1", "VirtualMachineBackup", "default"}
	backupSchedules = kind{"harvesterhci.io/v1beta1", "ScheduleVMBackup", "default"}
	capiClusters    = kind{"cluster.x-k8s.io/v1beta1", "Cluster", "fleet-local"}
	capiMachines    = kind{"cluster.x-k8s.io/v1beta1", "Machine", "fleet-local"}
	fleetBundles    = kind{"fleet.cattle.io/v1alpha1", "Bundle", "fleet-local"}
	longhornVolumes = kind{"longhorn.io/v1beta2", "Volume", "longhorn-system"}
	backingImages   = kind{"longhorn.io/v1beta2", "BackingImage", "longhorn-system"}
	longhornNodes   = kind{"longhorn.io/v1beta2", "Node", "longhorn-system"}
	vmDefinitions   = kind{"kubevirt.io/v1", "VirtualMachine", "default"}
	addressPools    = kind{"whereabouts.cni.cncf.io/v1alpha1", "IPPool", "kube-system"}
	endpointSlices  = kind{"discovery.k8s.io/v1", "EndpointSlice", "default"}
	namespaces      = kind{"v1", "Namespace", ""}
	defaultPods     = kind{"v1", "Pod", "default"}
	fleetSecrets    = kind{"v1", "Secret", "fleet-local"}
)

const (
	builtIn = "harvesterhci.io/"

	upgradeImage = `metadata: {annotations: {harvesterhci.io/os-upgrade-image: %q}},
		spec: {displayName: iso, backend: cdi, sourceType: upload, checksum: %q}`
	addonSpec    = `spec: {repo: r, chart: c, version: v, valuesContent: "", enabled: %t}`
	backupSource = `source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: vm-1}`
	scheduleSpec = `spec: {cron: "0 * * * *", retain: 4, maxFailure: 2, vmbackup: {` + backupSource + `}}`
)

// fault is one way to trip a check. It expects a blocker or a warning that has the given text,
// or with neither, that the check lets the cluster pass.
type fault struct {
	check, name      string
	blocker, warning string
	cause            func(*rig)
	plan             candidate
	// overrides are plans for which the check finds no blocker, nor the warning.
	overrides []candidate
}

func spelled(current, former, value string) []candidate {
	return []candidate{{annotations: fmt.Sprintf("%s%s: %q", ours, current, value)}, {annotations: fmt.Sprintf("%s%s: %q", builtIn, former, value)}}
}

func altering(k kind, name, content string) func(*rig) {
	return func(r *rig) { r.alter(k, name, "%s", content) }
}

func adding(k kind, name, format string, args ...any) func(*rig) {
	return func(r *rig) { r.add(k, name, format, args...) }
}

func setting(name, value string) func(*rig) { return func(r *rig) { r.set(name, value) } }

func both(first, second func(*rig)) func(*rig) { return func(r *rig) { first(r); second(r) } }

func addingVolume(name string, replicas int, state, robustness, podStatus string) func(*rig) {
	return adding(longhornVolumes, name, `spec: {numberOfReplicas: %d}, status: {state: %s, robustness: %s,
		kubernetesStatus: {namespace: default, pvcName: %s-claim, workloadsStatus: [{podStatus: %s}]}}`, replicas, state, robustness, name, podStatus)
}

func fillingDisk(r *rig) {
	host := r.Host("node-2")
	usual := host.DiskUsedPercent()
	host.SetDiskUsedPercent(84)
	r.later(func() { host.SetDiskUsedPercent(usual) })
}

// addingAPIServer lists one more API server, whose certificate has so many days left. With none it is silent.
func addingAPIServer(days int) func(*rig) {
	return func(r *rig) {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		if days == 0 {
			server.Start()
		} else {
			key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
			require.NoError(r.t, err)
			template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, days)}
			certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
			require.NoError(r.t, err)
			server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
			server.StartTLS()
		}
		r.later(server.Close)
		r.add(endpointSlices, "another", `metadata: {labels: {kubernetes.io/service-name: kubernetes}}, addressType: FQDN,
			endpoints: [{addresses: [127.0.0.1]}], ports: [{name: https, port: %d}]`, server.Listener.Addr().(*net.TCPAddr).Port)
	}
}

func (r *rig) machineOf(node string) string {
	return r.find(r.t, nodes, node).GetAnnotations()["cluster.x-k8s.io/machine"]
}

var planFaults = []fault{
	{check: "options", name: "a switch", plan: spelled("", "skipGarbageCollectionThresholdCheck", "sure")[1], blocker: `is "sure", and must be "true" or "false"`},
	{check: "options", name: "a number", plan: spelled("min-certs-expiration-in-day", "", "0")[0], blocker: "whole number of days"},
	{check: "options", name: "a misspelt key", plan: candidate{annotations: ours + `waive-volume: data`}, blocker: "waive-volume does not exist"},
	{check: "options", name: "a doubtful key", plan: candidate{annotations: builtIn + `skipWebhok: "true"`}, warning: "does not read"},
	{check: "release", name: "no Version, in a dry run", plan: candidate{spec: "version: v9"}, warning: `Not found: "v9"`},
	{check: "release", name: "a Version as people type it", plan: candidate{spec: `version: " 1.8.0"`},
		cause: altering(versions, "v1.8.0", `spec: {isoChecksum: " `+strings.Repeat("AB", 64)+` "}`)},
	{check: "release", name: "a cluster-scoped Version with no checksum", plan: candidate{spec: "version: old"}, warning: "will not be verified",
		cause: adding(clusterVersions, "old", `spec: {isoURL: "http://127.0.0.1/unused.iso"}`)},
	{check: "release", name: "a short checksum", cause: altering(versions, "v1.8.0", `spec: {isoChecksum: abc}`), blocker: "a SHA-512 has 128"},
	{check: "release", name: "a path for a URL", cause: altering(versions, "v1.8.0", `spec: {isoURL: /tmp/harvester.iso}`), blocker: "not an http or https URL"},
	{check: "release", name: "no image", plan: candidate{spec: "image: iso"}, blocker: `Not found: "iso"`},
	{check: "release", name: "an image elsewhere", plan: candidate{spec: "image: default/iso"}, blocker: "must be a plain VMImage name without namespace prefix"},
	{check: "release", name: "an image with its namespace", plan: candidate{spec: "image: harvester-system/iso"}, cause: adding(images, "iso", upgradeImage, "True", "")},
	{check: "release", name: "an ordinary image", plan: candidate{spec: "image: iso"}, cause: adding(images, "iso", upgradeImage, "true", ""), blocker: "not imported as an upgrade image"},
	{check: "release", name: "an image's checksum", plan: candidate{spec: "image: iso"}, cause: adding(images, "iso", upgradeImage, "True", "abc"), blocker: "a SHA-512 has 128"},
	{check: "release", name: "a failed import", plan: candidate{spec: "image: iso"}, blocker: "import has failed: [2J no route to http://h/a.iso.",
		cause: adding(images, "iso", upgradeImage+`, status: {conditions: [{type: RetryLimitExceeded, status: "True", message: "\e[2J no route to http://me:secret@h/a.iso?sig=secret"}]}`, "True", "")},
	{check: "eligibility", name: "a downgrade", cause: setting("server-version", "v1.8.1"), warning: "is a downgrade from v1.8.1",
		overrides: []candidate{{spec: "force: true"}, {annotations: builtIn + `skip-version-check: "True"`}}},
	{check: "eligibility", name: "a skipped release", plan: candidate{spec: "version: v1.9.0"}, warning: "skips v1.8"},
	{check: "source-version", name: "too old, force or not", cause: setting("server-version", "v1.7.0"), plan: candidate{spec: "force: true"}, blocker: "needs at least v1.7.1"},
	{check: "source-version", name: "a development build", cause: setting("server-version", "master-head")},
	{check: "upgrade-config", name: "invalid", cause: setting("upgrade-config", `{"imagePreloadOption":{"strategy":{"type":"fast"}}}`), blocker: `type is "fast"`},
	{check: "upgrade-config", name: "a misspelt key", warning: `key "restoreVMs"`,
		cause: setting("upgrade-config", `{"imagePreloadOption":{"strategy":{"type":"skip"}},"restoreVMs":true}`)},
	{check: "waived-volumes", name: "a claim's name", plan: candidate{annotations: ours + "waive-volumes: data-claim"}, warning: "list its volume, data",
		cause: addingVolume("data", 3, "attached", "healthy", "Running"), overrides: []candidate{{annotations: ours + "waive-volumes: data"}}},
	{check: "released-vms", name: "never stopped", plan: candidate{annotations: ours + "release-vms: default/vm-1"}, warning: "is not among the VMs"},
	{check: "upgrade-config", name: "an unknown node", warning: "do not exist: node-9",
		cause: setting("upgrade-config", `{"imagePreloadOption":{"strategy":{"type":"skip"}},"nodeUpgradeOption":{"strategy":{"mode":"manual","pauseNodes":["node-9"]}}}`)},
	{check: "order", name: "no such node", plan: candidate{spec: "nodeUpgradeOption: {order: [node-9]}"}, blocker: `"node-9" is in the order, but there is no such node`},
	{check: "order", name: "a management node", plan: candidate{spec: "nodeUpgradeOption: {order: [node-1]}"}, blocker: "it is a member of etcd"},
	{check: "pause-nodes", name: "in the spec", plan: candidate{spec: "nodeUpgradeOption: {pauseNodes: [node-1, node-9]}"}, blocker: `Not found: "node-9"`,
		overrides: []candidate{{spec: "nodeUpgradeOption: {pauseNodes: [node-1]}"}}},
	{check: "pause-nodes", name: "in the map", plan: candidate{annotations: builtIn + `node-upgrade-pause-map: '{"node-9": "pause"}'`}, blocker: `Not found: "node-9"`},
	{check: "other-plans", name: "running", cause: func(r *rig) { r.addPlan("other", "ISODownloading") }, blocker: `another upgrade "other" is in progress`},
	{check: "other-plans", name: "not yet seen", cause: func(r *rig) { r.addPlan("other", "") }, blocker: `another upgrade "other" is in progress`},
	{check: "other-plans", name: "cleaning up", cause: func(r *rig) { r.addPlan("other", "CleaningUp") }, blocker: `upgrade "other" is still cleaning up`},
	{check: "other-plans", name: "finished", cause: func(r *rig) { r.addPlan("other", "Failed") }},
	{check: "unfinished-upgrade", name: "another release", cause: func(r *rig) { r.addRecord("gone", "v1.7.2", true) },
		blocker: "a new plan that has spec.version v1.7.2", overrides: []candidate{{spec: "version: 1.7.2"}, {spec: "image: held-iso"}}},
	{check: "built-in-upgrade", name: "running", cause: adding(builtInUpgrades, "old", `spec: {}`), blocker: `another upgrade "old" is in progress`},
	{check: "built-in-upgrade", name: "cleaning up", blocker: `upgrade "old" is still cleaning up`,
		cause: adding(builtInUpgrades, "old", `metadata: {labels: {%[1]supgradeState: Failed, %[1]supgradeCleanup: Pending}}, spec: {}`, builtIn)},
	{check: "built-in-upgrade", name: "finished", cause: adding(builtInUpgrades, "old", `metadata: {labels: {%supgradeState: Succeeded}}, spec: {}`, builtIn)},
	{check: "built-in-upgrade", name: "a plan's mirror", cause: adding(builtInUpgrades, "old", `metadata: {annotations: {%supgrade-plan: p}}, spec: {}`, ours)},
}

var nodeFaults = []fault{
	{check: "nodes", name: "not Ready", cause: altering(nodes, "node-2", `status: {conditions: [{type: Ready, status: Unknown}]}`), blocker: `node "node-2" is not Ready`},
	{check: "nodes", name: "cordoned", cause: altering(nodes, "node-2", `spec: {unschedulable: true}`), blocker: `node "node-2" is unschedulable`},
	{check: "nodes", name: "entering maintenance", cause: altering(nodes, "node-2", `metadata: {annotations: {harvesterhci.io/drain-requested: "true"}}`), blocker: "maintenance mode"},
	{check: "machines", name: "not running", blocker: "is not running (phase Provisioning, node node-2)",
		cause: func(r *rig) { r.alter(capiMachines, r.machineOf("node-2"), `status: {phase: Provisioning}`) }},
	{check: "machines", name: "missing", cause: func(r *rig) { r.hide(capiMachines, r.machineOf("node-2")) }, blocker: "node count (3) does not match machine count (2)"},
	{check: "machines", name: "without a node", blocker: "has no node reference",
		cause: func(r *rig) { r.alter(capiMachines, r.machineOf("node-2"), `status: {nodeRef: null}`) }},
	{check: "machines", name: "for a node that has gone", blocker: `points to node "node-9", which does not exist`,
		cause: func(r *rig) { r.alter(capiMachines, r.machineOf("node-2"), `status: {nodeRef: {name: node-9}}`) }},
	{check: "machines", name: "a node without one", cause: altering(nodes, "node-2", `metadata: {annotations: {cluster.x-k8s.io/machine: null}}`), blocker: "lacks the annotation"},
	{check: "machines", name: "an unmanaged node", cause: altering(nodes, "node-2", `metadata: {labels: {harvesterhci.io/managed: null}}`), blocker: "lacks the label"},
	{check: "witness", name: "without its taint", cause: altering(nodes, "node-2", `metadata: {labels: {node-role.harvesterhci.io/witness: "true"}}`), blocker: "lacks its taint"},
	{check: "disk-space", name: "full", cause: fillingDisk, blocker: "% storage space after loading new images, higher than kubelet image garbage collection threshold 85%",
		overrides: spelled("skip-garbage-collection-threshold-check", "skipGarbageCollectionThresholdCheck", " True")},
	{check: "disk-space", name: "unknown", cause: altering(nodes, "node-2", `status: {conditions: [{type: Ready, status: Unknown}]}`), warning: "the check could not run"},
	{check: "clocks", name: "behind", warning: `behind that of node`, cause: func(r *rig) {
		r.Host("node-2").SetClockOffset(-10 * time.Minute)
		r.later(func() { r.Host("node-2").SetClockOffset(0) })
	}},
	{check: "certificates", name: "expiring", cause: addingAPIServer(5), blocker: "it will expire in 7 days. Please rotate RKE2 certificates",
		overrides: spelled("min-certs-expiration-in-day", "minCertsExpirationInDay", " 4")},
	{check: "certificates", name: "a silent server", cause: addingAPIServer(0), warning: "could not reach 127.0.0.1:"},
	{check: "certificates", name: "none answers", plan: spelled("min-certs-expiration-in-day", "", "36500")[0], blocker: "it will expire in 36500 days",
		cause: both(func(r *rig) { r.hide(endpointSlices, "kubernetes") }, addingAPIServer(0))},
}

var chartFaults = []fault{
	{check: "charts", name: "drifted", blocker: "managed chart harvester is not ready, please wait for it to be ready or fix it: StorageClass longhorn is modified. Remedy: waiting will not help",
		cause: both(altering(managedCharts, "harvester", `status: {conditions: [{type: Ready, status: "False"}]}`),
			altering(fleetBundles, "mcc-harvester", `status: {summary: {ready: 0, modified: 1, nonReadyResources: [{modifiedStatus: [{kind: StorageClass, name: longhorn}]}]}}`))},
	{check: "charts", name: "Harvester's bundle", cause: altering(fleetBundles, "mcc-harvester", `status: {summary: {ready: 0}}`), blocker: "bundle mcc-harvester is not ready"},
	{check: "charts", name: "another bundle", cause: adding(fleetBundles, "theirs", `spec: {}`), warning: "bundle theirs is not ready"},
	{check: "charts", name: "paused", blocker: `kubectl patch managedcharts.management.cattle.io harvester -n fleet-local --type merge -p '{"spec":{"paused":false}}'`,
		cause: altering(managedCharts, "harvester", `spec: {paused: true}, status: {conditions: [{type: Ready, status: "False"}]}`)},
	{check: "charts", name: "a log's, installing", cause: both(adding(dashboardLogs, "u-upgradelog", `spec: {upgradeName: u}`), addingLogChart("False"))},
	{check: "charts", name: "a log's, orphaned", cause: addingLogChart("False"), blocker: deleteLogChart},
	{check: "charts", name: "a log's, orphaned and ready", cause: addingLogChart("True"), warning: deleteLogChart},
	{check: "helm-releases", name: "never deployed", blocker: "kubectl delete secret sh.helm.release.v1.rancher-webhook.v1 -n cattle-system",
		cause: altering(fleetSecrets.in("cattle-system"), "sh.helm.release.v1.rancher-webhook.v1", `metadata: {labels: {status: pending-install}}`)},
	{check: "helm-releases", name: "pending", blocker: "revision 99 of Helm release fleet is pending-upgrade",
		cause: adding(fleetSecrets.in("cattle-fleet-system"), "sh.helm.release.v1.fleet.v99", `metadata: {labels: {owner: helm, name: fleet, version: "99", status: pending-upgrade}}`)},
	{check: "addons", name: "enabling", cause: adding(systemAddons, "extra", addonSpec+`, status: {status: AddonEnabling}`, true),
		blocker: "addon kube-system/extra is enabled but still on status AddonEnabling, please wait for it to be ready or fix it"},
	{check: "addons", name: "failed to install", blocker: "kubectl patch addons.harvesterhci.io extra -n kube-system",
		cause: adding(systemAddons, "extra", addonSpec+`, status: {status: AddonEnabling, conditions: [{type: OperationFailed, status: "True"}]}`, true)},
	{check: "addons", name: "enabled too soon", cause: adding(systemAddons, "extra", addonSpec+`, status: {status: AddonDisabling}`, true), blocker: "waiting will not help: disable it"},
	{check: "addons", name: "failed to uninstall", blocker: "it has failed: no chart. Remedy: waiting will not help: remove the cause, then have it uninstalled again: kubectl delete job helm-delete-extra -n kube-system",
		cause: adding(systemAddons, "extra", addonSpec+`, status: {status: AddonDisabling, conditions: [{type: OperationFailed, status: "True", message: no chart}]}`, false)},
	{check: "pod-security", name: "enforced", cause: altering(namespaces, "cattle-system", `metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}`), blocker: "violates PodSecurity"},
	{check: "pods", name: "unready", cause: addingUnreadyPod(""), warning: "the pod is not ready"},
	{check: "pods", name: "one of ours", cause: addingUnreadyPod(ours + "upgrade-plan: p")},
}

const deleteLogChart = "Remedy: kubectl delete managedcharts.management.cattle.io u-upgradelog-operator -n fleet-local"

func addingLogChart(ready string) func(*rig) {
	return both(adding(fleetBundles, "mcc-u-upgradelog-operator", `spec: {}`), adding(managedCharts, "u-upgradelog-operator",
		`metadata: {labels: {%supgradeLog: u-upgradelog}}, spec: {chart: rancher-logging}, status: {conditions: [{type: Ready, status: %q}]}`, builtIn, ready))
}

// addingUnreadyPod puts it on no real node, so that no kubelet heals it.
func addingUnreadyPod(labels string) func(*rig) {
	return adding(defaultPods, "unready", `metadata: {labels: {%s}}, spec: {schedulingGates: [{name: held}], containers: [{name: c, image: i}]},
		status: {conditions: [{type: Ready, status: "False", reason: ContainersNotReady}]}`, labels)
}

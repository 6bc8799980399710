package neighbours

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"text/template"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/addons"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/fleet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/kubevirt"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/longhorn"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/planner"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/rancher"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

var (
	//go:embed manifests/cluster.yaml.tmpl
	clusterManifests string
	//go:embed manifests/cdi.yaml
	cdiManifest []byte
)

// settingDefaults are Harvester's Settings with their defaults.
var settingDefaults = map[string]string{
	"additional-ca":                   "",
	"auto-rotate-rke2-certs":          `{"enable":false,"expiringInHours":240}`,
	"backup-target":                   "",
	"containerd-registry":             "",
	"http-proxy":                      "{}",
	"longhorn-v2-data-engine-enabled": "false",
	"overcommit-config":               `{"cpu":1600,"memory":150,"storage":200}`,
	"server-version":                  "dev",
	"storage-network":                 "",
	"upgrade-config":                  `{"imagePreloadOption":{"strategy":{"type":"sequential"}},"nodeUpgradeOption":{"strategy":{"mode":"auto"}},"restoreVM":false,"logReadyTimeout":"5"}`,
}

// Seed fills an empty cluster, which has the neighbours' CRDs, with a healthy
// Harvester at the scenario's source version. It does not wait for pods to run.
func Seed(ctx context.Context, config *rest.Config, s *scenario.Scenario, helmPath, kubeconfig string) error {
	cluster, err := standin.Connect(config)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return rancher.Install(groupCtx, s.Source(), helmPath, kubeconfig) })
	group.Go(func() error { return seedObjects(groupCtx, cluster, s) })
	if err := group.Wait(); err != nil {
		return err
	}

	// The stand-ins derive the rest as they do later, but on their best behaviour.
	calm := *s
	calm.Release = s.Source()
	calm.Rancher, calm.Fleet, calm.Longhorn, calm.KubeVirt = scenario.Rancher{}, scenario.Fleet{}, scenario.Longhorn{}, scenario.KubeVirt{Seeding: true}
	// This one is a state, which the planner would otherwise repair.
	calm.Rancher.SkipHooks = s.Rancher.SkipHooks
	standIns, err := connect(config, &calm, nil, []string{"suc"})
	if err != nil {
		return err
	}
	if err := standIns.Settle(ctx); err != nil {
		return err
	}
	return errors.Join(kubevirt.SeedPauses(ctx, cluster, s), longhorn.SeedStaleEngines(ctx, cluster, s))
}

func seedObjects(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	if err := rancher.ServeCAPI(ctx, cluster, s.Source()); err != nil {
		return err
	}
	manifests, err := renderManifests(cluster.Config, s)
	if err != nil {
		return err
	}
	if err := controlplane.Apply(ctx, cluster.Config, manifests); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, seed := range []func(context.Context, *standin.Cluster, *scenario.Scenario) error{
		seedNodes, planner.Seed, addons.Seed, longhorn.Seed, kubevirt.Seed,
	} {
		group.Go(func() error { return seed(ctx, cluster, s) })
	}
	return group.Wait()
}

func renderManifests(config *rest.Config, s *scenario.Scenario) ([]byte, error) {
	apiServer, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	data := struct {
		Source        scenario.Release
		RepoTag       string
		APIServer     *url.URL
		Defaults      map[string]string
		Values        map[string]string
		PodNamespaces map[string]bool
	}{s.Source(), fleet.RepoTag(s.Source()), apiServer, maps.Clone(settingDefaults), s.Settings, map[string]bool{standin.LonghornSystem: true}}
	for name := range s.Settings {
		data.Defaults[name] = settingDefaults[name]
	}
	for _, vm := range s.VMs {
		data.PodNamespaces[vm.Namespace] = true
	}
	parsed, err := template.New("cluster").Parse(clusterManifests)
	if err != nil {
		return nil, err
	}
	var manifests bytes.Buffer
	err = parsed.Execute(&manifests, data)
	return manifests.Bytes(), err
}

func seedNodes(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	for i, described := range s.Nodes {
		node := newNode(described, fmt.Sprintf("127.0.1.%d", i+1), s.Source())
		for _, vm := range s.VMs {
			if vm.HostDevice && vm.Node == node.Name {
				node.Status.Capacity[kubevirt.HostDevice(node.Name)] = *resource.NewQuantity(int64(len(s.VMs)), resource.DecimalSI)
			}
		}
		node.Status.Allocatable = node.Status.Capacity
		if _, err := standin.Client[corev1.Node](cluster, standin.Nodes).Create(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

func newNode(described scenario.Node, address string, release scenario.Release) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   described.Name,
			Labels: described.AllLabels(),
			Annotations: map[string]string{
				"cluster.x-k8s.io/machine":           planner.MachineName(described.Name),
				"cluster.x-k8s.io/cluster-name":      standin.LocalCluster,
				"cluster.x-k8s.io/cluster-namespace": standin.FleetLocal,
				"rke2.io/internal-ip":                address,
			},
		},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}, {Type: corev1.NodeHostName, Address: described.Name}},
			Capacity: corev1.ResourceList{
				corev1.ResourceCPU:    resource.MustParse("16"),
				corev1.ResourceMemory: resource.MustParse("128Gi"),
				corev1.ResourcePods:   resource.MustParse("200"),
			},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
			NodeInfo: corev1.NodeSystemInfo{
				Architecture:    described.AllLabels()[corev1.LabelArchStable],
				OperatingSystem: "linux",
				OSImage:         release.OS,
				KubeletVersion:  release.KubeletVersion(),
				BootID:          string(uuid.NewUUID()),
			},
		},
	}
	if described.Role == scenario.Witness {
		node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/etcd", Value: "true", Effect: corev1.TaintEffectNoExecute}}
	}
	return node
}

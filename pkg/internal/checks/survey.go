package checks

import (
	"context"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// Verification is what came of reading a plan's ISO.
type Verification struct {
	// From is the ISO's URL, file or image.
	From string `json:"from"`
	// Verified says that its release file was read. Only the cluster reads all of it.
	Verified bool   `json:"verified"`
	Release  string `json:"release,omitempty"`
}

// RunWithISO is Run for the plugin, which also reads the ISO of a plan that is yet to be created.
func RunWithISO(ctx context.Context, client *kube.Client, plan *v1beta1.UpgradePlan, iso ISO) Report {
	report, _ := runWithISO(ctx, client, plan, iso, nil)
	return report
}

func runWithISO(ctx context.Context, client *kube.Client, plan *v1beta1.UpgradePlan, iso ISO, inputs []*input) (Report, *snapshot) {
	report, s := run(ctx, client, Request{Plan: plan, Stage: Admission}, iso.checks(), inputs)
	if s.iso.from != "" && !s.resuming() {
		report.ISO = &Verification{From: options.Scrub(s.iso.from)}
		if s.iso.label != nil {
			report.ISO.Verified, report.ISO.Release = true, s.iso.label.Harvester
		}
	}
	return report, s
}

// Survey is the checks' report, with what they saw of the cluster.
type Survey struct {
	Report Report
	// Plan has the defaults of upgrade-config.
	Plan *v1beta1.UpgradePlan
	// Source is the release that the cluster runs. Target is the ISO's, or else the Version's name.
	Source, Target string
	// Release is nil unless the ISO was read.
	Release *release.Release
	// Resumes is the record of the unfinished upgrade that the plan takes up, if any.
	Resumes *record.Record

	Nodes []*corev1.Node
	// Order is that of the nodes if they go one at a time.
	Order []rancher.Place
	// Storage has replicas only if workers may go together.
	Storage   replicas.Storage
	Placement *vms.Placement
	// Running are the VMs that run, and Stuck those among them that cannot leave their nodes.
	Running []*foreign.VMI
	Stuck   []vms.Verdict
	Charts  []*foreign.ManagedChart
	// KubeVirt may be nil.
	KubeVirt *foreign.KubeVirt
}

// RunSurvey is RunWithISO for a preview, which must rest on the same reading as the findings.
func RunSurvey(ctx context.Context, client *kube.Client, plan *v1beta1.UpgradePlan, iso ISO) (Survey, error) {
	inputs := needs(settings, nodes, machines, machinePlans, virtualMachines, instances, podLoads, kubeVirt, managedCharts, upgradeRecord, plans)
	var storage replicas.Storage
	if upgradeplan.AllowedWorkers(plan, math.MaxInt32) > 1 {
		inputs = append(inputs, volumes, &input{what: "replicas.longhorn.io", read: func(ctx context.Context, client *kube.Client, _ *snapshot) (err error) {
			// The API server's cache is fresh enough for a forecast.
			storage.Replicas, err = foreign.Replicas.In(client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
			return err
		}})
	}
	report, s := runWithISO(ctx, client, plan, iso, inputs)
	if err := s.failure(inputs); err != nil {
		return Survey{}, err
	}
	storage.Volumes = s.volumes
	survey := Survey{
		Storage: storage, Placement: s.placement(),
		Report: report, Plan: plan.DeepCopy(), Source: s.serverVersion(), Target: s.target(),
		Nodes: s.nodes, Order: rancher.Order(s.nodeNames(), s.machines, s.machinePlans),
		Running: s.runningInstances(), Stuck: s.stuck(), Charts: s.managedCharts, KubeVirt: s.kubeVirt,
	}
	slices.SortFunc(survey.Order, turns.Compare(plan))
	// An invalid setting supplies nothing, and has a check of its own.
	_ = options.ApplyDefaults(&survey.Plan.Spec, s.setting(options.ConfigSetting), s.nodeNames())
	if s.iso.label != nil {
		survey.Release = s.iso.label.Release
	}
	if s.resuming() && !iso.named() {
		survey.Resumes, survey.Source = s.Record, s.Record.Source
		if s.Record.Release != nil {
			survey.Target = s.Record.Release.Harvester
		}
	}
	if cluster := s.vmCluster(); vms.MediaPinsIn(survey.Target) {
		cluster.MediaPins = true
		survey.Stuck = cluster.Placement().Stuck()
	}
	return survey, nil
}

// Package preview works out what a plan would do to the cluster as it is now, for a change request.
package preview

import (
	"cmp"
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// Preview is a plan that has not been created.
type Preview struct {
	At   time.Time `json:"at"`
	From string    `json:"from"`
	// To is the ISO's release, or else the Version's name. It is empty if there is neither.
	To string `json:"to,omitempty"`
	// Spec has the defaults of upgrade-config.
	Spec        v1beta1.UpgradePlanSpec `json:"spec"`
	Annotations map[string]string       `json:"annotations,omitempty"`
	Components  []Component             `json:"components"`
	// Nodes are in the order in which they start.
	Nodes []Node `json:"nodes"`
	// WorkersAtOnce is the most that the plan allows.
	WorkersAtOnce   int             `json:"workersAtOnce"`
	PointOfNoReturn PointOfNoReturn `json:"pointOfNoReturn"`
	Duration        Duration        `json:"duration"`
	Checks          checks.Report   `json:"checks"`
}

// Component has an empty version where that is not known.
type Component struct {
	Name   string `json:"name"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// PointOfNoReturn is the phase from whose start nothing is undone.
type PointOfNoReturn struct {
	Phase v1beta1.Phase `json:"phase"`
	// PassedBy names the earlier plan that has passed it, if this one resumes.
	PassedBy string `json:"passedBy,omitempty"`
}

// facts are all that a preview rests on.
type facts struct {
	checks.Survey
	rancher string
	// last is nil if the cluster has no history, or if lastErr kept it from being read.
	last    *history.Times
	lastErr error
}

// Read previews a plan, and changes nothing. It needs no more than the checks' rights.
func Read(ctx context.Context, client *kube.Client, plan *v1beta1.UpgradePlan, iso checks.ISO) (*Preview, error) {
	var (
		f     facts
		reads errgroup.Group
	)
	reads.Go(func() (err error) {
		f.Survey, err = checks.RunSurvey(ctx, client, plan, iso)
		return err
	})
	reads.Go(func() error {
		// Without the right to read it, the version shows as unknown.
		if setting, _ := foreign.RancherSettings.In(client, "").Find(ctx, foreign.ServerVersionSetting); setting != nil {
			f.rancher = cmp.Or(setting.Value, setting.Default)
		}
		f.last, f.lastErr = history.LastSuccess(ctx, client)
		return nil
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return f.preview(time.Now()), nil
}

func (f facts) preview(now time.Time) *Preview {
	p := &Preview{
		At: now.UTC().Truncate(time.Second), From: f.Source, To: f.Target, Spec: f.Plan.Spec, Annotations: f.Plan.Annotations,
		Components: f.components(), Nodes: f.nodes(), Checks: f.Report,
		PointOfNoReturn: PointOfNoReturn{Phase: v1beta1.PhaseClusterUpgrading},
	}
	if f.Resumes != nil {
		p.PointOfNoReturn.PassedBy = f.Resumes.Plan.Name
	}
	workers := 0
	for _, node := range p.Nodes {
		if node.Role == Worker {
			workers++
		}
	}
	p.WorkersAtOnce = upgradeplan.AllowedWorkers(f.Plan, workers)
	p.Nodes = f.inTurns(p.Nodes, p.WorkersAtOnce)
	p.Duration = f.duration(p)
	return p
}

func (f facts) components() []Component {
	to := ptr.Deref(f.Release, release.Release{Harvester: f.Target})
	if f.Resumes != nil && f.Resumes.Release != nil {
		// The plan keeps the ISO that it has, whatever the Version's URL leads to now.
		kept := f.Resumes.Release
		to = release.Release{
			Harvester: kept.Harvester, HarvesterChart: kept.HarvesterChart, OS: kept.OS,
			Kubernetes: kept.Kubernetes, Rancher: kept.Rancher, MonitoringChart: kept.MonitoringChart,
		}
	}
	onNodes := func(version func(corev1.NodeSystemInfo) string) string {
		all := sets.New[string]()
		for _, node := range f.Nodes {
			all.Insert(version(node.Status.NodeInfo))
		}
		return strings.Join(sets.List(all.Delete("")), ", ")
	}
	charts := map[string]string{}
	for _, chart := range f.Charts {
		charts[chart.Name] = chart.Spec.Version
	}
	return []Component{
		{"Harvester", f.Source, to.Harvester},
		{"OS", onNodes(func(n corev1.NodeSystemInfo) string { return n.OSImage }), to.OS},
		{"Kubernetes", onNodes(func(n corev1.NodeSystemInfo) string { return n.KubeletVersion }), to.Kubernetes},
		{"Rancher", f.rancher, to.Rancher},
		{"KubeVirt", ptr.Deref(f.KubeVirt, foreign.KubeVirt{}).Status.ObservedVersion, to.KubeVirt},
		{"Harvester chart", charts["harvester"], to.HarvesterChart},
		{"Monitoring chart", charts["rancher-monitoring-crd"], to.MonitoringChart},
		{"Logging chart", charts["rancher-logging-crd"], to.LoggingChart},
	}
}

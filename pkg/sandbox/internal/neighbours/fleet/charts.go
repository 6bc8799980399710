package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/rancher"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// What a Bundle has deployed last.
const (
	deployedDigest  = "fleet.cattle.io/deployed-digest"
	deployedVersion = "fleet.cattle.io/deployed-version"
)

var (
	chartKind  = standin.Kind{APIVersion: "management.cattle.io/v3", Name: "ManagedChart"}
	bundleKind = standin.Kind{APIVersion: "fleet.cattle.io/v1alpha1", Name: "Bundle"}
	classKind  = standin.Kind{APIVersion: "storage.k8s.io/v1", Name: "StorageClass"}
)

type managedChart struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Chart          string          `json:"chart"`
		Version        string          `json:"version"`
		Paused         bool            `json:"paused,omitempty"`
		TimeoutSeconds int             `json:"timeoutSeconds,omitempty"`
		Values         json.RawMessage `json:"values,omitempty"`
	} `json:"spec"`
	Status bundleStatus `json:"status,omitzero"`
}

type bundle struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              bundleSpec   `json:"spec"`
	Status            bundleStatus `json:"status,omitzero"`
}

type bundleSpec struct {
	Paused bool `json:"paused,omitempty"`
	Helm   struct {
		Version        string          `json:"version,omitempty"`
		TimeoutSeconds int             `json:"timeoutSeconds,omitempty"`
		Values         json.RawMessage `json:"values,omitempty"`
	} `json:"helm"`
}

type bundleStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	Summary            struct {
		DesiredReady int `json:"desiredReady"`
		Ready        int `json:"ready"`
	} `json:"summary"`
	Unavailable int                `json:"unavailable"`
	Conditions  standin.Conditions `json:"conditions,omitempty"`
}

// report takes what keeps the bundle from being ready, or "".
func (s *bundleStatus) report(generation int64, obstacle string) {
	s.ObservedGeneration, s.Summary.DesiredReady = generation, 1
	s.Summary.Ready, s.Unavailable = 1, 0
	if obstacle != "" {
		s.Summary.Ready, s.Unavailable = 0, 1
	}
	s.Conditions.Set("Ready", obstacle == "", "", obstacle)
}

type chartController struct {
	loop      *standin.Loop
	scenario  *scenario.Scenario
	harvester *harvesterChart

	charts   *standin.Store[managedChart]
	bundles  *standin.Store[bundle]
	repos    *standin.Store[rancher.ClusterRepo]
	clusters *standin.Store[fleetCluster]
	classes  *standin.Store[storagev1.StorageClass]
}

func registerCharts(cluster *standin.Cluster, s *scenario.Scenario) {
	c := &chartController{scenario: s}
	c.loop = cluster.NewLoop("Fleet", func(ctx context.Context) error {
		return standin.Each(c.charts.List(), func(chart *managedChart) error { return c.syncChart(ctx, chart) })
	})
	c.harvester = watchHarvesterChart(c.loop)
	c.charts = standin.Watch[managedChart](c.loop, chartKind)
	c.bundles = standin.Watch[bundle](c.loop, bundleKind)
	c.repos = standin.Watch[rancher.ClusterRepo](c.loop, rancher.ClusterRepoKind)
	c.clusters = standin.Watch[fleetCluster](c.loop, clusterKind)
	c.classes = standin.Watch[storagev1.StorageClass](c.loop, classKind)
}

func (c *chartController) syncChart(ctx context.Context, chart *managedChart) error {
	name, deployed := "mcc-"+chart.Name, ""
	if b := c.bundles.Get(chart.Namespace, name); b != nil {
		deployed = b.Annotations[deployedVersion]
	}
	if chart.Spec.Version != deployed && !c.offered(chart) {
		// Rancher leaves the Bundle as it is, and with it a status that says Ready.
		_, err := c.charts.UpdateStatus(ctx, chart, func(chart *managedChart) {
			problem := fmt.Sprintf("no chart version found for %s-%s", chart.Spec.Chart, chart.Spec.Version)
			chart.Status.Conditions.Set("Defined", false, "Error", problem)
			if deployed == "" {
				chart.Status.report(0, problem)
			}
		})
		return err
	}
	spec := bundleSpec{Paused: chart.Spec.Paused}
	spec.Helm.Version, spec.Helm.TimeoutSeconds, spec.Helm.Values = chart.Spec.Version, chart.Spec.TimeoutSeconds, chart.Spec.Values
	b, err := c.bundles.Ensure(ctx, &bundle{ObjectMeta: metav1.ObjectMeta{Namespace: chart.Namespace, Name: name, OwnerReferences: chartKind.Owner(chart)}, Spec: spec})
	if err != nil {
		return err
	}
	if b, err = c.bundles.Update(ctx, b, func(b *bundle) { b.Spec = spec }); err != nil {
		return err
	}
	digest := standin.Digest(chart.Spec.Version, chart.Spec.TimeoutSeconds, chart.Spec.Values)
	var obstacle string
	if b.Annotations[deployedDigest] != digest {
		if obstacle = c.obstacle(chart, b); obstacle == "" && chart.Spec.Chart == "harvester" {
			if err := c.harvester.deploy(ctx, c.releaseOf(chart), chart.Spec.Values); err != nil {
				return err
			}
		}
	}
	b, err = c.bundles.Update(ctx, b, func(b *bundle) {
		if obstacle == "" {
			metav1.SetMetaDataAnnotation(&b.ObjectMeta, deployedDigest, digest)
			metav1.SetMetaDataAnnotation(&b.ObjectMeta, deployedVersion, chart.Spec.Version)
		}
	})
	if err != nil {
		return err
	}
	obstacle = cmp.Or(obstacle, c.drift(chart))
	if _, err := c.bundles.UpdateStatus(ctx, b, func(b *bundle) { b.Status.report(b.Generation, obstacle) }); err != nil {
		return err
	}
	_, err = c.charts.UpdateStatus(ctx, chart, func(chart *managedChart) {
		// The status is a copy of the Bundle's, its observed generation included.
		chart.Status.report(b.Generation, obstacle)
		chart.Status.Conditions.Set("Defined", true, "", "")
	})
	return err
}

// obstacle says, in Fleet's manner, why a change to the chart cannot be deployed now.
func (c *chartController) obstacle(chart *managedChart, b *bundle) string {
	const where = "(1) [Cluster fleet-local/local]"
	cluster := c.clusters.Get(standin.FleetLocal, standin.LocalCluster)
	deployed := b.Annotations[deployedVersion]
	newVersion := chart.Spec.Version != deployed
	switch {
	case chart.Spec.Paused:
		return "OutOfSync" + where
	case newVersion && deployed != "" && chart.Name == c.scenario.Fleet.StuckChart:
		return "ErrApplied" + where + ": another operation (install/upgrade/rollback) is in progress"
	case cluster == nil || !cluster.Status.Conditions.IsTrue("Ready"),
		// A new generation always shows as observed and not ready first.
		b.Status.ObservedGeneration != b.Generation,
		!c.loop.Elapsed(standin.Digest(chart.UID, chart.Generation), c.scenario.Fleet.ChartDelay.Duration):
		return "WaitApplied" + where
	}
	return ""
}

// drift says what differs from the chart as it was deployed. Only the default StorageClass is compared.
func (c *chartController) drift(chart *managedChart) string {
	const key = "storageclass.kubernetes.io/is-default-class"
	class := c.classes.Get("", "harvester-longhorn")
	if chart.Spec.Chart != "harvester" || class == nil || class.Annotations[key] == "true" {
		return ""
	}
	return fmt.Sprintf(`Modified(1) [Cluster fleet-local/local]; storageclass.storage.k8s.io %s modified {"metadata":{"annotations":{%q:"true"}}}`, class.Name, key)
}

// offered reports whether the repository's index, as last downloaded, has the chart's version.
func (c *chartController) offered(chart *managedChart) bool {
	repo := c.repos.Get("", rancher.HarvesterRepo)
	for _, release := range []scenario.Release{c.scenario.Source(), c.scenario.Release} {
		if repo != nil && repo.Status.Commit == RepoTag(release) && chart.Spec.Version == versionIn(release, chart.Spec.Chart) {
			return true
		}
	}
	return false
}

func (c *chartController) releaseOf(chart *managedChart) scenario.Release {
	if source := c.scenario.Source(); chart.Spec.Version != c.scenario.Release.HarvesterChart {
		return source
	}
	return c.scenario.Release
}

// RepoTag returns the tag of the image that serves a release's charts.
func RepoTag(release scenario.Release) string {
	return strings.TrimPrefix(release.OS, "Harvester ")
}

func versionIn(release scenario.Release, chart string) string {
	switch chart {
	case "rancher-monitoring-crd":
		return release.MonitoringChart
	case "rancher-logging-crd":
		return release.LoggingChart
	}
	return release.HarvesterChart
}

package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

var chartChecks = []check{
	{name: "charts", traits: lenient | health, needs: needs(managedCharts, bundles, upgradeLogs), run: checkCharts},
	{name: "helm-releases", traits: lenient | health, needs: needs(helmReleases), run: checkHelmReleases},
	{name: "addons", traits: lenient | health, needs: needs(addons), run: checkAddons},
}

type chartParts struct {
	managedCharts   []*foreign.ManagedChart
	bundles         []*foreign.Bundle
	upgradeLogs     []*kube.Metadata
	pendingReleases []helmRelease
	addons          []*foreign.Addon
}

const (
	// upgradeLogLabel names the UpgradeLog whose logging operator a chart installs.
	upgradeLogLabel   = "harvesterhci.io/upgradeLog"
	logOperatorSuffix = "-upgradelog-operator"
)

// A log is made before its chart, so one that is read later is not missed.
var upgradeLogs = &input{what: "Harvester's UpgradeLogs", after: managedCharts, read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
	s.upgradeLogs = nil
	if slices.ContainsFunc(s.managedCharts, func(chart *foreign.ManagedChart) bool { return chart.Labels[upgradeLogLabel] != "" }) {
		s.upgradeLogs, err = foreign.UpgradeLogs.In(client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{})
	}
	return err
}}

func checkCharts(s *snapshot) (found Findings) {
	unreported := map[string]*foreign.Bundle{}
	for _, bundle := range s.bundles {
		// A log's bundle may be there before its chart is listed, and after it has gone.
		if !strings.HasSuffix(bundle.Name, logOperatorSuffix) {
			unreported[bundle.Name] = bundle
		}
	}
	for _, chart := range s.managedCharts {
		if chart.Labels[upgradeLogLabel] != "" {
			delete(unreported, foreign.BundleName(chart.Name))
			found = append(found, s.checkLogChart(chart)...)
			continue
		}
		if !unready(chart) {
			continue
		}
		status := chart.Status
		if bundle := unreported[foreign.BundleName(chart.Name)]; bundle != nil && bundle.Status.Detail() != "" {
			status = bundle.Status
		}
		delete(unreported, foreign.BundleName(chart.Name))
		remedy := bundleRemedy(status)
		if chart.Spec.Paused && s.Record.HalfUpgraded() {
			remedy = "leave it paused: the unfinished upgrade deploys it"
		} else if chart.Spec.Paused {
			remedy = "waiting will not help while it is paused: " + chartCommand("patch", chart) + ` --type merge -p '{"spec":{"paused":false}}'`
		}
		found = append(found, blocker(foreign.ManagedCharts.Ref(chart.Namespace, chart.Name), remedy,
			"managed chart %s is not ready, please wait for it to be ready or fix it: %s", chart.Name, bundleDetail(status)))
	}
	for _, bundle := range unreported {
		if bundle.Status.Summary.Ready > 0 && !bundle.Status.Conditions.Get("Ready").False() {
			continue
		}
		finding := warning(foreign.Bundles.Ref(bundle.Namespace, bundle.Name), bundleRemedy(bundle.Status),
			"bundle %s is not ready: %s", bundle.Name, bundleDetail(bundle.Status))
		if bundle.Name == foreign.BundleName("harvester") {
			finding.Severity = Blocker
		}
		found = append(found, finding)
	}
	return found
}

func unready(chart *foreign.ManagedChart) bool {
	ready := chart.Status.Conditions.Get("Ready")
	return ready.Type != "" && !ready.True()
}

func chartCommand(verb string, chart *foreign.ManagedChart) string {
	return fmt.Sprintf("kubectl %s managedcharts.management.cattle.io %s -n %s", verb, chart.Name, chart.Namespace)
}

// checkLogChart lets the chart of an UpgradeLog be in any state: the Upgrade button starts its
// installation just as the plan is checked. Nothing removes one whose log has gone.
func (s *snapshot) checkLogChart(chart *foreign.ManagedChart) Findings {
	log := chart.Labels[upgradeLogLabel]
	if chart.DeletionTimestamp != nil || slices.ContainsFunc(s.upgradeLogs, func(other *kube.Metadata) bool { return other.Name == log }) {
		return nil
	}
	finding := warning(foreign.ManagedCharts.Ref(chart.Namespace, chart.Name), chartCommand("delete", chart),
		"managed chart %s has outlived UpgradeLog %s, and is in the way of any other logging operator", chart.Name, log)
	finding.Lasting = true
	if unready(chart) {
		finding.Severity = Blocker
	}
	return Findings{finding}
}

func bundleDetail(status foreign.BundleStatus) string {
	return excerpt(cmp.Or(status.Detail(), "Fleet gives no reason"))
}

// excerpt keeps another program's message from swamping a finding.
func excerpt(message string) string { return textutil.Truncate(message, 600) }

func bundleRemedy(status foreign.BundleStatus) string {
	drifted := status.Summary.Modified > 0 || strings.Contains(strings.ToLower(status.Detail()), "modified")
	if drifted {
		return "waiting will not help: undo the change to those objects, or make the same change in the chart's values"
	}
	if strings.Contains(status.Conditions.Get("Ready").Message, "another operation") {
		return "if it stays so, waiting will not help: its Helm release is stranded, so take that back to its last deployed revision with helm rollback"
	}
	return "waiting may help; if it does not, repair the objects that are not ready"
}

// rancherReleases are the Helm releases that an upgrade of Rancher replaces, by namespace.
var rancherReleases = map[string][]string{
	contract.RancherNamespace: {"rancher", "rancher-webhook"},
	"cattle-fleet-system":     {"fleet", "fleet-crd"},
}

// helmRelease is a release whose newest revision is pending.
type helmRelease struct {
	namespace, name string
	history         helmrelease.History
}

var helmReleases = &input{what: "Rancher's Helm releases", read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
	s.pendingReleases = nil
	for namespace, names := range rancherReleases {
		for _, name := range names {
			history, err := helmrelease.Read(ctx, client, namespace, name)
			if err != nil {
				return err
			}
			if last := history.Last(); last != nil && last.Pending() {
				s.pendingReleases = append(s.pendingReleases, helmRelease{namespace, name, history})
			}
		}
	}
	return nil
}}

func checkHelmReleases(s *snapshot) (found Findings) {
	for _, pending := range s.pendingReleases {
		last, remedy := pending.history.Last(), "wait a few minutes for Helm"
		if good := pending.history.LastDeployed(); good != nil {
			remedy += fmt.Sprintf("; if it stays so: helm rollback %s %d -n %s", pending.name, good.Number, pending.namespace)
		} else {
			remedy += fmt.Sprintf("; if it stays so, have it installed again: kubectl delete secret %s -n %s", last.Secret.Name, pending.namespace)
		}
		found = append(found, blocker(kube.Secrets.Ref(pending.namespace, last.Secret.Name), remedy,
			"revision %d of Helm release %s is %s, and Helm starts no other operation on it", last.Number, pending.name, last.Status))
	}
	return found
}

func checkAddons(s *snapshot) (found Findings) {
	for _, addon := range s.addons {
		wanted, status := "disabled", addon.Status.Status
		settled := status == "" || status == "AddonDisabled"
		if addon.Spec.Enabled {
			wanted, settled = "enabled", status == "AddonDeploySuccessful"
		}
		if settled {
			continue
		}
		finding := blocker(foreign.Addons.Ref(addon.Namespace, addon.Name), addonRemedy(addon),
			"addon %s/%s is %s but still on status %s, please wait for it to be ready or fix it%s",
			addon.Namespace, addon.Name, wanted, cmp.Or(status, `""`), addonFailure(addon))
		finding.Lasting = addonFailure(addon) != ""
		found = append(found, finding)
	}
	return found
}

func addonFailure(addon *foreign.Addon) string {
	failed := addon.Status.Conditions.Get("OperationFailed")
	if !failed.True() {
		return ""
	}
	return "; it has failed: " + excerpt(failed.Why())
}

// addonRemedy follows Harvester's controller, which takes up a failed add-on only once it is disabled,
// and never one that was enabled while it was being disabled.
func addonRemedy(addon *foreign.Addon) string {
	object, failed := addon.Name+" -n "+addon.Namespace, addonFailure(addon) != ""
	switch {
	case addon.Spec.Enabled && (failed || addon.Status.Status == "AddonDisabling"):
		return "waiting will not help: disable it, which uninstalls it: kubectl patch addons.harvesterhci.io " + object +
			` --type merge -p '{"spec":{"enabled":false}}'; once it is AddonDisabled, remove the cause and enable it again. ` +
			"If Harvester refuses because it is in use, stop what the refusal names first, or " + annotate(options.SkipWebhook.Key, "true")
	case failed:
		return "waiting will not help: remove the cause, then have it uninstalled again: kubectl delete job helm-delete-" + object
	}
	return "wait for it, or see kubectl describe addons.harvesterhci.io " + object
}

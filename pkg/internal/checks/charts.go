package checks

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

var chartChecks = []check{
	{name: "charts", traits: lenient, needs: needs(managedCharts, bundles), run: checkCharts},
	{name: "helm-releases", traits: lenient, needs: needs(helmReleases), run: checkHelmReleases},
	{name: "addons", traits: lenient, needs: needs(addons), run: checkAddons},
}

type chartParts struct {
	managedCharts   []*foreign.ManagedChart
	bundles         []*foreign.Bundle
	pendingReleases []helmRelease
	addons          []*foreign.Addon
}

const harvesterBundle = "mcc-harvester"

func checkCharts(s *snapshot) (found Findings) {
	unreported := map[string]*foreign.Bundle{}
	for _, bundle := range s.bundles {
		unreported[bundle.Name] = bundle
	}
	for _, chart := range s.managedCharts {
		if ready := chart.Status.Conditions.Get("Ready"); ready.Type == "" || ready.True() {
			continue
		}
		status := chart.Status
		if bundle := unreported[chart.BundleName()]; bundle != nil && bundle.Status.Detail() != "" {
			status = bundle.Status
		}
		delete(unreported, chart.BundleName())
		found = append(found, blocker(foreign.ManagedCharts.Ref(chart.Namespace, chart.Name), bundleRemedy(status),
			"managed chart %s is not ready, please wait for it to be ready or fix it: %s", chart.Name, bundleDetail(status)))
	}
	for _, bundle := range unreported {
		if bundle.Status.Summary.Ready > 0 && !bundle.Status.Conditions.Get("Ready").False() {
			continue
		}
		finding := warning(foreign.Bundles.Ref(bundle.Namespace, bundle.Name), bundleRemedy(bundle.Status),
			"bundle %s is not ready: %s", bundle.Name, bundleDetail(bundle.Status))
		if bundle.Name == harvesterBundle {
			finding.Severity = Blocker
		}
		found = append(found, finding)
	}
	return found
}

func bundleDetail(status foreign.BundleStatus) string {
	return excerpt(cmp.Or(status.Detail(), "Fleet gives no reason"))
}

// excerpt keeps another program's message from swamping a finding.
func excerpt(message string) string {
	const longest = 600
	if len(message) <= longest {
		return message
	}
	return strings.ToValidUTF8(message[:longest], "") + " (and more)"
}

func bundleRemedy(status foreign.BundleStatus) string {
	drifted := status.Summary.Modified > 0 || strings.Contains(strings.ToLower(status.Detail()), "modified")
	if drifted {
		return "waiting will not help: undo the change to those objects, or make the same change in the chart's values"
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
		remedy := "wait for it, or see kubectl describe addons.harvesterhci.io -n " + addon.Namespace + " " + addon.Name
		if failed := addon.Status.Conditions.Get("OperationFailed"); failed.True() {
			remedy = "waiting will not help: repair or disable the add-on, which has failed: " + excerpt(cmp.Or(failed.Message, failed.Reason, "it gives no reason"))
		}
		found = append(found, blocker(foreign.Addons.Ref(addon.Namespace, addon.Name), remedy,
			"addon %s/%s is %s but still on status %s, please wait for it to be ready or fix it", addon.Namespace, addon.Name, wanted, cmp.Or(status, `""`)))
	}
	return found
}

package vms

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// rancherQuotaLabel marks the quota that Rancher keeps for a project's namespace.
const rancherQuotaLabel = "resourcequota.management.cattle.io/default-resource-quota"

// IsRanchers reports whether Rancher keeps the quota. Harvester refuses a change to such a one while
// a migration of its namespace is unfinished.
func IsRanchers(quota *corev1.ResourceQuota) bool { return quota.Labels[rancherQuotaLabel] == "true" }

// QuotaShortage says what a quota lacks for the second pod that a migration needs, and the way out.
// Both are empty if any one of the guests can migrate. A quota that is exceeded already also keeps
// a VM from starting again, so it counts those that stay too.
func QuotaShortage(quota *corev1.ResourceQuota, guests []*Guest, stays func(*Guest) bool) (message, remedy string) {
	if !coversLaunchers(quota) {
		return "", ""
	}
	ranchers := IsRanchers(quota)
	wanted, lacks := corev1.ResourceList{}, map[corev1.ResourceName]string{}
	for _, guest := range guests {
		if guest.Namespace != quota.Namespace {
			continue
		}
		charges := guest.charges()
		for name, hard := range quota.Status.Hard {
			charge, used := charges[name], quota.Status.Used[name]
			// Harvester raises these for each migration.
			raised := ranchers && (name == corev1.ResourceLimitsCPU || name == corev1.ResourceLimitsMemory)
			total := used.DeepCopy()
			if !raised && !stays(guest) {
				total.Add(charge)
			}
			if charge.IsZero() || total.Cmp(hard) <= 0 || total.Cmp(wanted[name]) <= 0 {
				continue
			}
			wanted[name] = total
			lacks[name] = fmt.Sprintf("%s of %s %s are used, and a pod of VM %s takes %s", &used, &hard, name, guest.Name, &charge)
		}
	}
	if len(wanted) == 0 {
		return "", ""
	}
	var parts, amounts []string
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		amount := wanted[name]
		parts, amounts = append(parts, lacks[name]), append(amounts, fmt.Sprintf("%q:%q", name, &amount))
	}
	hard := strings.Join(amounts, ",")
	remedy = fmt.Sprintf(`raise the quota: kubectl patch resourcequota %s -n %s --type merge -p '{"spec":{"hard":{%s}}}'`, quota.Name, quota.Namespace, hard)
	if ranchers {
		remedy = fmt.Sprintf("raise the quota of namespace %s to %s in Rancher, which undoes an edit of the ResourceQuota", quota.Namespace, strings.ReplaceAll(hard, `"`, ""))
	}
	return fmt.Sprintf("ResourceQuota %s has no room for another pod: %s", kube.Key(quota), strings.Join(parts, "; ")), remedy
}

// coversLaunchers leaves out a quota whose scopes may not take in a VM's pod.
func coversLaunchers(quota *corev1.ResourceQuota) bool {
	return quota.Spec.ScopeSelector == nil && !slices.ContainsFunc(quota.Spec.Scopes, func(scope corev1.ResourceQuotaScope) bool {
		return scope != corev1.ResourceQuotaScopeNotTerminating && scope != corev1.ResourceQuotaScopeNotBestEffort
	})
}

// charges are what one launcher pod takes of a quota, under each name that a quota may use.
func (g *Guest) charges() corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	charges := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, amount := range g.Requests.List() {
		charges[name], charges["requests."+name] = amount, amount
	}
	for name, amount := range g.Limits.List() {
		charges["limits."+name] = amount
	}
	return charges
}

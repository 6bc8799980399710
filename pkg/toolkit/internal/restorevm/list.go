package restorevm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// List adds namespace/name entries to the Job's node in the plan's ConfigMap, and never takes one
// away. It reports whether the node had no key there before.
func List(ctx context.Context, job *step.Job, plan metav1.Object, vms []string) (first bool, err error) {
	configMaps := kube.ConfigMaps.In(job.Client, contract.HarvesterNamespace)
	name := contract.RestoreListName(plan.GetName())
	_, err = configMaps.Edit(ctx, name, func(configMap *corev1.ConfigMap) error {
		listed, known := configMap.Data[job.NodeName]
		first = !known
		if configMap.Data == nil {
			configMap.Data = map[string]string{}
		}
		configMap.Data[job.NodeName] = strings.Join(entries(listed, vms), ",")
		return nil
	})
	if kube.IsGone(err) {
		builder := podspec.Builder{PlanName: plan.GetName(), PlanUID: plan.GetUID()}
		first = true
		_, err = configMaps.Create(ctx, builder.RestoreList(map[string][]string{job.NodeName: entries("", vms)}))
		if apierrors.IsAlreadyExists(err) {
			// Another node's Job got there first.
			return List(ctx, job, plan, vms)
		}
	}
	if err != nil {
		return false, fmt.Errorf("write ConfigMap %s/%s: %w", contract.HarvesterNamespace, name, err)
	}
	if first {
		// Said by every node's first run, in case the run that made it died. Repeats add no event.
		job.Announce(ctx, contract.DetectorEventSource, kube.Event{
			Reason:  "RestoreVMConfigMapCreated",
			Message: fmt.Sprintf("ConfigMap %s/%s created", contract.HarvesterNamespace, name),
		})
	}
	return first, nil
}

// entries joins a node's list with more entries, sorted, without repeats and malformed ones.
func entries(listed string, more []string) []string {
	var all []string
	for _, entry := range slices.Concat(strings.Split(listed, ","), more) {
		entry = strings.TrimSpace(entry)
		namespace, name, _ := strings.Cut(entry, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0 {
			all = append(all, entry)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

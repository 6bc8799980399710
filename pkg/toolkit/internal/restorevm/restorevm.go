// Package restorevm keeps the list of the VMs that were stopped for a node's turn, and starts them again.
package restorevm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	kubeVirtLimit = 30 * time.Minute
	// startLimit is how long a start is tried while KubeVirt or its webhooks come back from a reboot.
	startLimit = 5 * time.Minute
	retryEvery = 2 * time.Second
)

// Steps start the node's listed VMs. They do not wait for them to run, and a VM that will not
// start is a Warning event, not a failure.
func Steps() []step.Step {
	return []step.Step{
		{Name: "wait-for-kubevirt-api", Run: waitForKubeVirt},
		{Name: "start-vms", Run: startListed},
	}
}

func waitForKubeVirt(ctx context.Context, job *step.Job) error {
	return job.Wait(ctx, step.Wait{
		Every: retryEvery,
		Limit: kubeVirtLimit,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			if err := vms.Healthy(ctx, job.Client); err != nil {
				return []v1beta1.Blocker{{
					Reason:  "KubeVirtUnavailable",
					Object:  kube.Deployments.Ref(contract.HarvesterNamespace, "virt-api"),
					Message: "KubeVirt's API does not answer: " + err.Error(),
					Remedy:  "look at the pods of virt-api",
				}}, nil
			}
			return nil, nil
		},
	})
}

func startListed(ctx context.Context, job *step.Job) error {
	listed, found, err := read(ctx, job)
	if err != nil {
		return err
	}
	if !found {
		job.Announce(ctx, contract.RestoreEventSource, kube.Event{Warning: true, Reason: "RestoreVMFailed", Message: "ConfigMap not found"})
		return nil
	}
	failures, err := startAll(ctx, job, listed)
	if err != nil {
		return err
	}
	for _, vm := range slices.Sorted(maps.Keys(failures)) {
		job.Announce(ctx, contract.RestoreEventSource, kube.Event{
			Warning: true,
			Reason:  "RestoreVMFailed",
			Message: fmt.Sprintf("Failed to restore VM %s for node %s during upgrade %s: %v", vm, job.NodeName, job.PlanName, failures[vm]),
		})
	}
	job.Announce(ctx, contract.RestoreEventSource, kube.Event{
		Reason: "RestoreVMCompleted",
		Message: fmt.Sprintf("Restored %d VMs for node %s during upgrade %s, success: %d, failed: %d",
			len(listed), job.NodeName, job.PlanName, len(listed)-len(failures), len(failures)),
	})
	return nil
}

// read gives the node's list. The record may be gone by now, but while it lasts it also knows
// what an earlier plan stopped.
func read(ctx context.Context, job *step.Job) (listed []string, found bool, err error) {
	current, err := job.Records.Load(ctx)
	if err != nil {
		return nil, false, err
	}
	if current != nil && current.Plan.Name == job.PlanName {
		listed = current.StoppedVMs[job.NodeName]
	}
	configMap, err := kube.ConfigMaps.In(job.Client, contract.HarvesterNamespace).Find(ctx, contract.RestoreListName(job.PlanName))
	if configMap == nil {
		return entries("", listed), len(listed) > 0, err
	}
	return entries(configMap.Data[job.NodeName], listed), true, nil
}

// startAll gives the last error for each VM that did not start.
func startAll(ctx context.Context, job *step.Job, listed []string) (map[string]error, error) {
	failures, remaining := map[string]error{}, listed
	err := job.Wait(ctx, step.Wait{
		Every: retryEvery,
		Limit: startLimit,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			var blockers []v1beta1.Blocker
			var again []string
			for _, vm := range remaining {
				namespace, name, _ := strings.Cut(vm, "/")
				err := vms.Start(ctx, job.Client, namespace, name)
				if err == nil {
					delete(failures, vm)
					continue
				}
				if failures[vm] = err; !refused(err) {
					again = append(again, vm)
					blockers = append(blockers, v1beta1.Blocker{
						Reason: "VMNotStarted", Object: foreign.VMs.Ref(namespace, name), Message: err.Error(), Remedy: "start the VM yourself",
					})
				}
			}
			remaining = again
			return blockers, nil
		},
	})
	return failures, err
}

// refused reports whether KubeVirt understood the request and will never grant it. A conflict
// is no refusal: another writer was faster, or the VM is still stopping.
func refused(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}

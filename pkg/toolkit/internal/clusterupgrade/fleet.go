package clusterupgrade

import (
	"context"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	fleetNamespace      = "cattle-fleet-system"
	fleetAgentNamespace = "cattle-fleet-local-system"
	fleetController     = "fleet-controller"
	fleetAgent          = "fleet-agent"

	fleetImportLimit = 10 * time.Minute
	fleetReadyLimit  = time.Minute

	fleetAgentNote = "fleet-agent"
)

// redeployment is the agent to replace and the generation that does it, chosen once.
type redeployment struct {
	OldUID     types.UID `json:"oldUID"`
	Generation int64     `json:"generation"`
}

// fleetAgentDeployment has a limit, because an agent that is missing or broken is replaced next,
// and an agent that is not replaced harms nothing.
func fleetAgentDeployment() awaited[appsv1.Deployment] {
	agent := deployment(fleetAgentNamespace, fleetAgent)
	agent.limit, agent.hopeless = fleetImportLimit, nil
	agent.remedy = "look at its pods, and at the log of " + fleetController + " in " + fleetNamespace
	return agent
}

func waitForFleetAgent(ctx context.Context, job *step.Job) error {
	return fleetAgentDeployment().until(ctx, job, rolloutProblem)
}

func noteFleetAgent(ctx context.Context, job *step.Job) error {
	cluster, err := foreign.FleetClusters.In(job.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return required(localFleetCluster, err)
	}
	wanted := redeployment{Generation: max(cluster.Status.AgentDeployedGeneration, cluster.Spec.RedeployAgentGeneration) + 1}
	agent, err := kube.Deployments.In(job.Client, fleetAgentNamespace).Find(ctx, fleetAgent)
	if err != nil {
		return err
	}
	if agent != nil {
		wanted.OldUID = agent.UID
	}
	encoded, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	return note(ctx, job, fleetAgentNote, string(encoded))
}

// redeployFleetAgent has Fleet replace its agent now, and not in the middle of a chart's upgrade.
// Fleet's upgrade resets the API server's address in its configuration; Harvester puts that back.
func redeployFleetAgent(ctx context.Context, job *step.Job) error {
	text, err := noted(ctx, job, fleetAgentNote)
	if err != nil {
		return err
	}
	var wanted redeployment
	_, err = foreign.FleetClusters.In(job.Client, contract.FleetNamespace).Edit(ctx, foreign.LocalCluster, func(cluster *foreign.FleetCluster) error {
		if err := json.Unmarshal([]byte(text), &wanted); err != nil {
			return step.Permanentf("the record's note %s: %w", fleetAgentNote, err)
		}
		cluster.Spec.RedeployAgentGeneration = wanted.Generation
		return nil
	})
	if err != nil {
		return required(localFleetCluster, err)
	}
	return fleetAgentDeployment().until(ctx, job, func(d *appsv1.Deployment) string {
		if d.UID == wanted.OldUID {
			return "Fleet has yet to replace it"
		}
		return rolloutProblem(d)
	})
}

// waitForFleetCluster lets a new controller import the cluster again, which restarts the agent.
func waitForFleetCluster(ctx context.Context, job *step.Job) error {
	local := awaited[foreign.FleetCluster]{
		kind: foreign.FleetClusters, namespace: contract.FleetNamespace, name: foreign.LocalCluster, limit: fleetReadyLimit,
		reason: reasons.FleetNotReady, remedy: "look at the logs of " + fleetController + " and " + fleetAgent,
	}
	err := job.Wait(ctx, step.Wait{
		On: []kube.Source{
			kube.WatchOne(local.kind, local.namespace, local.name),
			kube.WatchAll(kube.Pods, fleetNamespace, "app="+fleetController),
			kube.WatchAll(kube.Pods, fleetAgentNamespace, "app="+fleetAgent),
		},
		Limit: fleetImportLimit,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			problem, err := importProblem(ctx, job)
			return local.blockers(problem), err
		},
	})
	if err != nil {
		return err
	}
	if err := waitForFleetAgent(ctx, job); err != nil {
		return err
	}
	return local.until(ctx, job, func(cluster *foreign.FleetCluster) string {
		if ready := cluster.Status.Conditions.Get("Ready"); !ready.True() {
			return withDetail("Fleet's cluster is not ready", ready.Message)
		}
		return ""
	})
}

func importProblem(ctx context.Context, job *step.Job) (string, error) {
	controller, err := newestPod(ctx, job, fleetNamespace, fleetController)
	if err != nil {
		return "", err
	}
	agent, err := newestPod(ctx, job, fleetAgentNamespace, fleetAgent)
	if err != nil {
		return "", err
	}
	cluster, err := foreign.FleetClusters.In(job.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return "", required(localFleetCluster, err)
	}
	// A time that is missing reads as long ago.
	imported, _ := time.Parse(time.RFC3339, cluster.Status.Conditions.Get("Imported").LastUpdateTime)
	switch {
	case controller.IsZero():
		return "Fleet's controller has no pod", nil
	case imported.Before(controller):
		return "Fleet's new controller has yet to import the cluster", nil
	case agent.Before(controller):
		return "Fleet's new controller has yet to restart the agent", nil
	}
	return "", nil
}

// newestPod returns the time at which an app's newest pod was made, or the zero time.
func newestPod(ctx context.Context, job *step.Job, namespace, app string) (time.Time, error) {
	pods, err := kube.Pods.In(job.Client, namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
	var newest time.Time
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && pod.CreationTimestamp.After(newest) {
			newest = pod.CreationTimestamp.Time
		}
	}
	return newest, err
}

// WaitForBundles lets Fleet finish its Helm work, which a restart of RKE2 would interrupt. After
// the limit it warns and goes on, because a user's own Bundle may never be ready.
func WaitForBundles(limit time.Duration) step.Step {
	return step.Step{Name: "wait-for-fleet-bundles", Run: func(ctx context.Context, job *step.Job) error {
		return job.Wait(ctx, step.Wait{
			On:    []kube.Source{kube.WatchAll(foreign.Bundles, "")},
			Limit: limit,
			Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
				bundles, err := foreign.Bundles.In(job.Client, "").List(ctx, metav1.ListOptions{})
				var blockers []v1beta1.Blocker
				for _, bundle := range bundles {
					seen := bundle.Status.ObservedGeneration
					if bundle.Status.Conditions.Get("Ready").False() || seen != 0 && seen < bundle.Generation {
						blockers = append(blockers, v1beta1.Blocker{
							Reason:  reasons.BundleNotReady,
							Object:  foreign.Bundles.Ref(bundle.Namespace, bundle.Name),
							Message: withDetail("Fleet has not finished with it", bundle.Status.Detail()),
							Remedy:  "mend what the Bundle's status names",
						})
					}
				}
				return blockers, err
			},
		})
	}}
}

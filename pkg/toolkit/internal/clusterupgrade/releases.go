package clusterupgrade

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// abandonedAfter is longer than Helm lets an operation last, so one this old has lost its process.
const abandonedAfter = 6 * time.Minute

func releaseRef(namespace, name string) v1beta1.ObjectReference {
	return v1beta1.ObjectReference{Kind: "Helm release", Namespace: namespace, Name: name}
}

func contentOf(revision *helmrelease.Revision) (*helmrelease.Content, error) {
	content, err := revision.Content()
	if err != nil {
		return nil, step.Finding{
			Object:  kube.Secrets.Ref(revision.Secret.Namespace, revision.Secret.Name),
			Message: err.Error(),
			Remedy:  "restore the Secret from a backup",
		}
	}
	return content, nil
}

// dependency waits for a chart that Rancher upgrades by itself.
func (u *upgrader) dependency(namespace, name string) step.Step {
	return step.Step{Name: "wait-for-release-" + name, Run: func(ctx context.Context, job *step.Job) error {
		wanted := u.release.RancherDependencies[name]
		return u.waitForRelease(ctx, job, namespace, name, func(last *helmrelease.Revision) (string, error) {
			content, err := contentOf(last)
			if err != nil {
				return "", err
			}
			chart := content.Chart.Metadata
			switch {
			case !atLeast(chart.Version, wanted.Chart) || !atLeast(chart.AppVersion, wanted.App):
				return fmt.Sprintf("it has chart %s, and Rancher has yet to deploy %s", chart.Version, wanted.Chart),
					refreshAgain(ctx, job, rancherCharts, dependencyRefreshInterval)
			case last.Status != helmrelease.Deployed:
				return "Helm has not finished deploying chart " + chart.Version, nil
			}
			return "", nil
		})
	}}
}

// atLeast accepts a newer version too, because the ISO only records what Rancher would choose.
func atLeast(present, wanted string) bool {
	has, hasErr := semver.NewVersion(present)
	wants, wantsErr := semver.NewVersion(wanted)
	if hasErr != nil || wantsErr != nil {
		return present == wanted
	}
	return !has.LessThan(wants)
}

// waitForRelease waits until problem has nothing to say of a Helm release's last revision.
func (u *upgrader) waitForRelease(ctx context.Context, job *step.Job, namespace, name string, problem func(*helmrelease.Revision) (string, error)) error {
	return job.Wait(ctx, step.Wait{
		On: []kube.Source{kube.WatchAll(kube.Secrets, namespace, helmrelease.Selector(name))},
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			history, err := helmrelease.Read(ctx, job.Client, namespace, name)
			if err != nil {
				return nil, err
			}
			blocker := v1beta1.Blocker{
				Reason:  reasons.HelmReleaseNotDeployed,
				Object:  releaseRef(namespace, name),
				Message: "it does not exist",
				Remedy:  "look at Rancher's log and at the helm-operation pods in cattle-system",
			}
			last, deployed := history.Last(), history.LastDeployed()
			if last == nil {
				return []v1beta1.Blocker{blocker}, nil
			}
			text, err := problem(last)
			if err != nil || text == "" {
				return nil, err
			}
			blocker.Message = fmt.Sprintf("revision %d is %s: %s", last.Number, last.Status, text)
			if last.Pending() && deployed != nil {
				blocker.Remedy = fmt.Sprintf("if it stays pending for over %s: %s", abandonedAfter, rollback(name, deployed))
				if !job.NoHealing && !job.Rehearsing() {
					blocker.Remedy += "; the upgrade does this by itself, once"
					err = u.rollBackOnce(ctx, job, name, last, deployed)
				}
			}
			return []v1beta1.Blocker{blocker}, err
		},
	})
}

func rollback(name string, to *helmrelease.Revision) string {
	return fmt.Sprintf("helm -n %s rollback %s %d", to.Secret.Namespace, name, to.Number)
}

// rollBackOnce frees a release whose operation was abandoned. A second one is left to the operator.
func (u *upgrader) rollBackOnce(ctx context.Context, job *step.Job, name string, stuck, deployed *helmrelease.Revision) error {
	if time.Since(stuck.Began()) < abandonedAfter {
		return nil
	}
	// Noting the revision lets a run that died before Helm started try again.
	key, revision := "rolled-back/"+name, strconv.Itoa(stuck.Number)
	if earlier, err := noted(ctx, job, key); err != nil || earlier != "" && earlier != revision {
		return err
	}
	h, err := u.helm(ctx)
	if err != nil {
		return err
	}
	content, err := contentOf(deployed)
	if err != nil {
		return err
	}
	if err := note(ctx, job, key, revision); err != nil {
		return err
	}
	// Without --wait, a kill has almost no time to leave the rollback pending too. Later steps wait for the pods.
	namespace := stuck.Secret.Namespace
	args := append([]string{"rollback", name, strconv.Itoa(deployed.Number), "--namespace", namespace}, h.applyFlags(content)...)
	if err := h.run(ctx, job, nil, args...); err != nil {
		return err
	}
	job.Warn("HelmReleaseRolledBack", "Rolled Helm release %s/%s back to revision %d, because revision %d had been %s for over %s",
		namespace, name, deployed.Number, stuck.Number, stuck.Status, abandonedAfter)
	return nil
}

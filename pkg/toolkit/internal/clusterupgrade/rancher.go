package clusterupgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	rancherRelease = "rancher"
	// rancherNote says how the first run found Rancher. Asking again after Helm has run would skip
	// all that must follow it.
	rancherNote    = "rancher"
	rancherCurrent = "current"
	rancherOld     = "old"
)

func (u *upgrader) noteRancherVersion(ctx context.Context, job *step.Job) error {
	history, deployed, err := readRancher(ctx, job)
	switch {
	case err != nil:
		return err
	case rancherTag(deployed.Config) == "":
		return badRancherValues(errors.New("they have neither rancherImageTag nor image.tag"))
	case u.rancherUpgraded(history, deployed.Config):
		return note(ctx, job, rancherNote, rancherCurrent)
	}
	return note(ctx, job, rancherNote, rancherOld)
}

// ifRancherIsOld makes steps do nothing when the release has the Rancher that already runs.
func ifRancherIsOld(steps ...step.Step) []step.Step {
	for i, original := range steps {
		steps[i].Run = func(ctx context.Context, job *step.Job) error {
			if found, err := noted(ctx, job, rancherNote); err != nil || found == rancherCurrent {
				return err
			}
			return original.Run(ctx, job)
		}
	}
	return steps
}

// readRancher returns the release's history and the revision that is in force.
func readRancher(ctx context.Context, job *step.Job) (helmrelease.History, *helmrelease.Content, error) {
	history, err := helmrelease.Read(ctx, job.Client, contract.RancherNamespace, rancherRelease)
	if err != nil {
		return nil, nil, err
	}
	deployed := history.LastDeployed()
	if deployed == nil {
		return nil, nil, step.Finding{
			Object:  releaseRef(contract.RancherNamespace, rancherRelease),
			Message: "Rancher's Helm release has no deployed revision",
			Remedy:  "restore its Secrets sh.helm.release.v1.rancher.v<revision> in cattle-system from a backup",
		}
	}
	content, err := contentOf(deployed)
	return history, content, err
}

func badRancherValues(cause error) error {
	return step.Finding{
		Object:  releaseRef(contract.RancherNamespace, rancherRelease),
		Message: "the new Rancher cannot be installed with this release's values: " + cause.Error(),
		Remedy: "remove the cause that the message gives; if it is a value, roll the release back to a revision of this Rancher without it, " +
			"or correct it with helm upgrade and this Rancher's chart; to see the values: helm -n cattle-system get values rancher",
	}
}

func rancherTag(values map[string]any) string {
	return cmp.Or(textValue(values, "rancherImageTag"), textValue(values, "image", "tag"))
}

func (u *upgrader) rancherUpgraded(history helmrelease.History, values map[string]any) bool {
	return history.Last().Status == helmrelease.Deployed && rancherTag(values) == u.release.Rancher
}

func (u *upgrader) upgradeRancher(ctx context.Context, job *step.Job) error {
	if err := u.unstickRancher(ctx, job); err != nil {
		return err
	}
	history, deployed, err := readRancher(ctx, job)
	if err != nil || u.rancherUpgraded(history, deployed.Config) {
		return err
	}
	if history.Last().Pending() {
		if job.Rehearsing() {
			return nil
		}
		return errors.New("another operation on Rancher's Helm release has just begun")
	}
	values := map[string]any{}
	maps.Copy(values, deployed.Config)
	nodes, err := kube.Nodes.In(job.Client, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if err := editRancherValues(values, u.profile.Profile, u.release.Rancher, nodes); err != nil {
		return badRancherValues(err)
	}
	h, err := u.helm(ctx)
	if err != nil {
		return err
	}
	args := slices.Concat([]string{"upgrade", rancherRelease, h.chart, "--namespace", contract.RancherNamespace}, h.applyFlags(deployed))
	// A dry run waits for nothing, so what Helm refuses in it will not pass. Its words differ between versions.
	err = h.run(ctx, job, values, append(slices.Clone(args), "--dry-run=server")...)
	switch {
	case errors.As(err, &refusal{}):
		return badRancherValues(err)
	case err != nil || job.Rehearsing():
		return err
	}
	rancher := deployment(contract.RancherNamespace, rancherRelease)
	defer job.Show(rancher.blockers("Helm is rolling out Rancher " + u.release.Rancher)[0])()
	return h.run(ctx, job, values, append(args, "--wait")...)
}

// unstickRancher ends an operation that is pending, since Helm begins no other beside it.
func (u *upgrader) unstickRancher(ctx context.Context, job *step.Job) error {
	return u.waitForRelease(ctx, job, contract.RancherNamespace, rancherRelease, func(last *helmrelease.Revision) (string, error) {
		if !last.Pending() {
			return "", nil
		}
		content, err := contentOf(last)
		if err != nil || last.Status != "pending-upgrade" || rancherTag(content.Config) != u.release.Rancher {
			return "someone else's operation has not ended", err
		}
		// An earlier run was killed inside Helm. The new Rancher may have started by now, and does
		// not support going back, so the revision is dropped and made again, not rolled back.
		job.Log.Infof("Dropping revision %d of Helm release %s, which an earlier run left pending", last.Number, rancherRelease)
		return "", kube.Secrets.In(job.Client, last.Secret.Namespace).Delete(ctx, last.Secret.Name, last.Secret.UID)
	})
}

// editRancherValues changes what the release needs, and keeps all else as the user has it.
func editRancherValues(values map[string]any, target profile.Profile, tag string, nodes []*corev1.Node) error {
	const witnessClusterSize = 3
	if len(nodes) == witnessClusterSize && slices.ContainsFunc(nodes, foreign.IsWitness) {
		// Rancher reads a negative count as "one for each node, up to this many". None runs on a witness.
		values["replicas"] = -2
	}
	values["features"] = mergeFeatures(textValue(values, "features"), target)
	if !target.RancherImageBlock {
		values["rancherImageTag"] = tag
		return nil
	}
	errs := []error{setValue(values, tag, "image", "tag")}
	usesOldKeys := textValue(values, "rancherImageTag") != ""
	for _, moved := range []struct{ from, to, usual string }{
		{"rancherImage", "repository", "rancher/rancher"},
		{"rancherImagePullPolicy", "pullPolicy", "IfNotPresent"},
	} {
		if own := textValue(values, moved.from); own != "" || usesOldKeys {
			errs = append(errs, setValue(values, cmp.Or(own, textValue(values, "image", moved.to), moved.usual), "image", moved.to))
		}
		delete(values, moved.from)
	}
	delete(values, "rancherImageTag")
	return errors.Join(errs...)
}

// mergeFeatures returns the flags that the release needs, then the user's other ones.
func mergeFeatures(present string, target profile.Profile) string {
	name := func(feature string) string { return strings.TrimSpace(strings.Split(feature, "=")[0]) }
	features := slices.Clone(target.RancherFeatures)
	for feature := range strings.SplitSeq(present, ",") {
		feature = strings.TrimSpace(feature)
		set := slices.ContainsFunc(features, func(other string) bool { return name(other) == name(feature) })
		if feature != "" && !set && !slices.Contains(target.RetiredRancherFeatures(), feature) {
			features = append(features, feature)
		}
	}
	return strings.Join(features, ",")
}

func (u *upgrader) waitForRancherVersion(ctx context.Context, job *step.Job) error {
	return awaited[foreign.Setting]{
		kind: foreign.RancherSettings, name: "server-version", reason: reasons.RancherNotUpgraded,
		remedy: "look at Rancher's log: kubectl -n cattle-system logs deployment/rancher",
	}.until(ctx, job, func(setting *foreign.Setting) string {
		if setting.Value != u.release.Rancher {
			return fmt.Sprintf("Rancher reports version %s, not %s", setting.Value, u.release.Rancher)
		}
		return ""
	})
}

// createAggregationSecret makes a Secret that the Plan of Rancher's system-agent-upgrader needs.
func createAggregationSecret(ctx context.Context, job *step.Job) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "stv-aggregation"}}
	_, err := kube.Secrets.In(job.Client, contract.RancherNamespace).Create(ctx, secret)
	return kube.IgnoreAlreadyExists(err)
}

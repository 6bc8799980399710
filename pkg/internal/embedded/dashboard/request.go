package dashboard

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// adopt makes a new Upgrade a mirror, in one write.
func (p *pass) adopt(ctx context.Context, u *upgrade, latest bool) error {
	source, err := p.sourceVersion(ctx)
	if err != nil {
		return err
	}
	return p.edit(ctx, u, func(u *upgrade) {
		u.open(u.Name, source)
		u.markLatest(latest)
	})
}

// sourceVersion is the release that is upgraded from. Half-way, the setting already names the target.
func (p *pass) sourceVersion(ctx context.Context) (string, error) {
	if p.record != nil {
		return p.record.Source, nil
	}
	setting, err := foreign.Settings.In(p.client, "").Get(ctx, foreign.ServerVersionSetting)
	if err != nil {
		return "", fmt.Errorf("read the running version: %w", err)
	}
	return strings.TrimSpace(setting.Value), nil
}

func (u *upgrade) open(plan, source string) {
	u.annotate(marker, plan)
	u.setState(wordsFor[v1beta1.PhaseInitializing].during)
	u.Status.PreviousVersion = source
	u.Status.Conditions.set(completed, metav1.ConditionUnknown, "", "")
	if ptr.Deref(u.Spec.LogEnabled, true) {
		u.Status.Conditions.set(logReady, metav1.ConditionUnknown, "", "")
	} else {
		u.Status.Conditions.set(logReady, metav1.ConditionFalse, "Disabled", "")
	}
}

// createPlan returns the plan that an Upgrade asks for, or else the reason why it will have none.
func (p *pass) createPlan(ctx context.Context, u *upgrade) (plan *v1beta1.UpgradePlan, refusal string, err error) {
	if u.Annotations[planUIDAnnotation] != "" {
		return nil, fmt.Sprintf("UpgradePlan %q was deleted", u.Annotations[marker]), nil
	}
	if plan, err = u.plan(); err != nil {
		return nil, err.Error(), nil
	}
	plans := kube.UpgradePlans.In(p.client, "")
	created, err := plans.Create(ctx, plan)
	switch {
	case err == nil:
		return created, "", nil
	case !kube.IsRefusal(err):
		return nil, "", fmt.Errorf("create plan %s: %w", plan.Name, err)
	}
	// An earlier try whose reply was lost may have got through since the plans were listed.
	existing, findErr := plans.Find(ctx, plan.Name)
	if findErr != nil || existing != nil && existing.Annotations[upgradeUIDAnnotation] == string(u.UID) {
		return existing, "", findErr
	}
	reason := err.Error()
	if _, own, byWebhook := strings.Cut(reason, " denied the request: "); byWebhook {
		reason = own
	}
	return nil, reason, nil
}

// plan translates the Upgrade. The manager adds the defaults of the upgrade-config setting.
func (u *upgrade) plan() (*v1beta1.UpgradePlan, error) {
	if u.Spec.UpgradeImage != "" {
		return nil, errors.New("spec.upgradeImage names an image of the built-in upgrade's scripts, which no longer run: create an UpgradePlan with spec.upgrade")
	}
	// As a plan, the Upgrade's annotations are read in their legacy spelling.
	asked := &v1beta1.UpgradePlan{ObjectMeta: *u.ObjectMeta.DeepCopy(), Spec: v1beta1.UpgradePlanSpec{Image: u.Spec.Image}}
	for _, own := range []string{marker, planUIDAnnotation, pausesAnnotation, loggingAnnotation, unguardedAnnotation} {
		delete(asked.Annotations, own)
	}
	if problems := options.Problems(asked); len(problems) > 0 {
		return nil, problems[0]
	}
	image, err := options.ImageName(asked)
	if err != nil {
		return nil, err
	}
	plan := &v1beta1.UpgradePlan{
		TypeMeta:   kube.UpgradePlans.TypeMeta(),
		ObjectMeta: metav1.ObjectMeta{Name: u.Name, Annotations: map[string]string{upgradeUIDAnnotation: string(u.UID)}},
		Spec:       v1beta1.UpgradePlanSpec{Version: u.Spec.Version, Image: image, Force: options.Force(asked)},
	}
	for _, option := range []options.Switch{options.SkipWebhook, options.SkipDiskCheck, options.SkipDetachedReplicas, options.AllowNodeJoin} {
		if option.On(asked) {
			plan.Annotations[option.Key] = "true"
		}
	}
	if days := u.Annotations[options.CertificateWindow.Legacy]; days != "" {
		plan.Annotations[options.CertificateWindow.Key] = days
	}
	for key, value := range options.Carried(asked) {
		if strings.HasPrefix(key, contract.Prefix) {
			plan.Annotations[key] = value
		}
	}
	if paused, _ := u.pausedNodes(); paused.Len() > 0 {
		options.SetPausedNodes(plan, paused)
	}
	return plan, nil
}

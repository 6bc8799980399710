package fleet

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/kubevirt"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/longhorn"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const longhornManager = "longhorn-manager"

var daemonSetKind = standin.Kind{APIVersion: "apps/v1", Name: "DaemonSet"}

// harvesterValues are the values of Harvester's chart that have an effect here.
type harvesterValues struct {
	KubeVirt struct {
		Spec kubevirt.InstallationSpec `json:"spec"`
	} `json:"kubevirt"`
	Longhorn struct {
		Global struct {
			ImageRegistry string `json:"imageRegistry"`
		} `json:"global"`
		Image struct {
			Longhorn struct {
				Manager         image `json:"manager"`
				InstanceManager image `json:"instanceManager"`
			} `json:"longhorn"`
		} `json:"image"`
	} `json:"longhorn"`
}

type image struct {
	Repository string `json:"repository"`
	Tag        string `json:"tag"`
}

func defaultValues(release scenario.Release) harvesterValues {
	var values harvesterValues
	values.KubeVirt.Spec.ImageTag = release.KubeVirt
	values.KubeVirt.Spec.WorkloadUpdateStrategy.WorkloadUpdateMethods = []string{"LiveMigrate"}
	values.Longhorn.Global.ImageRegistry = "docker.io"
	values.Longhorn.Image.Longhorn.Manager = image{"longhornio/longhorn-manager", release.Longhorn()}
	values.Longhorn.Image.Longhorn.InstanceManager = image{"longhornio/longhorn-instance-manager", release.Longhorn()}
	return values
}

func (v harvesterValues) reference(i image) string {
	if registry := v.Longhorn.Global.ImageRegistry; registry != "" {
		return registry + "/" + i.Repository + ":" + i.Tag
	}
	return i.Repository + ":" + i.Tag
}

// harvesterChart writes what Harvester's chart would, for the other stand-ins to act on.
type harvesterChart struct {
	releases          helmrelease.Storage
	daemonSets        *standin.Store[appsv1.DaemonSet]
	installations     *standin.Store[kubevirt.Installation]
	longhornSettings  *standin.Store[standin.Setting]
	harvesterSettings *standin.Store[standin.Setting]
}

func watchHarvesterChart(loop *standin.Loop) *harvesterChart {
	return &harvesterChart{
		releases:          helmrelease.Watch(loop),
		daemonSets:        standin.Watch[appsv1.DaemonSet](loop, daemonSetKind),
		installations:     standin.Watch[kubevirt.Installation](loop, kubevirt.InstallationKind),
		longhornSettings:  standin.Watch[standin.Setting](loop, standin.LonghornSettings),
		harvesterSettings: standin.Watch[standin.Setting](loop, standin.HarvesterSettings),
	}
}

func (h *harvesterChart) deploy(ctx context.Context, release scenario.Release, userValues json.RawMessage) error {
	values := defaultValues(release)
	chart := helmrelease.NewChart("harvester", release.HarvesterChart, release.Harvester)
	var err error
	if chart.Values, err = json.Marshal(values); err != nil {
		return err
	}
	if len(userValues) > 0 {
		if err := json.Unmarshal(userValues, &values); err != nil {
			return fmt.Errorf("decode the values of Harvester's chart: %w", err)
		}
	}
	if err := h.deployKubeVirt(ctx, values.KubeVirt.Spec); err != nil {
		return err
	}
	if err := h.deployLonghorn(ctx, values); err != nil {
		return err
	}
	// Harvester's new pod does this, long before any node is upgraded.
	if err := standin.SetSetting(ctx, h.harvesterSettings, "", "server-version", release.Harvester); err != nil {
		return err
	}
	history, err := h.releases.History(standin.HarvesterSystem, chart.Metadata.Name)
	if err != nil {
		return err
	}
	revision := helmrelease.Next(history, standin.HarvesterSystem, chart)
	revision.Config = userValues
	return h.releases.Finish(ctx, history, revision)
}

func (h *harvesterChart) deployKubeVirt(ctx context.Context, spec kubevirt.InstallationSpec) error {
	installation, err := h.installations.Ensure(ctx, &kubevirt.Installation{ObjectMeta: standin.Named(standin.HarvesterSystem, kubevirt.InstallationName), Spec: spec})
	if err != nil {
		return err
	}
	_, err = h.installations.Update(ctx, installation, func(installation *kubevirt.Installation) { installation.Spec = spec })
	return err
}

func (h *harvesterChart) deployLonghorn(ctx context.Context, values harvesterValues) error {
	images := values.Longhorn.Image.Longhorn
	managerImage := values.reference(images.Manager)
	managers := &appsv1.DaemonSet{ObjectMeta: standin.Named(standin.LonghornSystem, longhornManager)}
	managers.Spec.Template, managers.Spec.Selector = standin.PodTemplate(longhornManager, managerImage)
	managers.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: ptr.To(intstr.FromString("100%"))}
	managers, err := h.daemonSets.Ensure(ctx, managers)
	if err != nil {
		return err
	}
	if _, err := h.daemonSets.Update(ctx, managers, func(managers *appsv1.DaemonSet) { managers.Spec.Template.Spec.Containers[0].Image = managerImage }); err != nil {
		return err
	}
	return standin.SetSetting(ctx, h.longhornSettings, standin.LonghornSystem, longhorn.ImageSetting, values.reference(images.InstanceManager))
}

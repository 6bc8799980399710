package fleet

import (
	"context"
	"encoding/base64"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/rancher"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// configKeeper is Harvester's controller that points Fleet at Rancher's internal address.
// Fleet's chart writes the configuration as JSON, and this writes all of it back as block YAML.
type configKeeper struct {
	configMaps *standin.Store[corev1.ConfigMap]
	settings   *standin.Store[standin.Setting]
}

func registerConfigKeeper(cluster *standin.Cluster) {
	k := &configKeeper{}
	loop := cluster.NewLoop("Harvester's Fleet settings", k.sync)
	k.configMaps = standin.WatchSome(loop, standin.ConfigMaps, isFleets)
	k.settings = standin.Watch[standin.Setting](loop, rancher.SettingKind)
}

func isFleets(configMap *corev1.ConfigMap) bool { return configMap.Namespace == standin.FleetSystem }

func (k *configKeeper) sync(ctx context.Context) error {
	configMap := k.configMaps.Get(standin.FleetSystem, rancher.FleetController)
	address, authority := k.settings.Get("", "internal-server-url"), k.settings.Get("", "internal-cacerts")
	if configMap == nil || address == nil || authority == nil {
		return nil
	}
	config := map[string]any{}
	if err := yaml.Unmarshal([]byte(configMap.Data["config"]), &config); err != nil {
		return err
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(authority.Value))
	if config["apiServerURL"] == address.Value && config["apiServerCA"] == encoded {
		return nil
	}
	config["apiServerURL"], config["apiServerCA"] = address.Value, encoded
	content, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	_, err = k.configMaps.Update(ctx, configMap, func(configMap *corev1.ConfigMap) { configMap.Data["config"] = string(content) })
	return err
}

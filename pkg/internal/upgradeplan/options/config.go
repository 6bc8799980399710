package options

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// ConfigSetting names the Harvester Setting that supplies a plan's defaults.
const ConfigSetting = "upgrade-config"

// config is the JSON in ConfigSetting, with every key that Harvester has.
type config struct {
	Preload struct {
		Strategy struct {
			Type        string `json:"type"`
			Concurrency int    `json:"concurrency"`
		} `json:"strategy"`
	} `json:"imagePreloadOption"`
	Nodes struct {
		Strategy struct {
			Mode       string   `json:"mode"`
			PauseNodes []string `json:"pauseNodes"`
		} `json:"strategy"`
	} `json:"nodeUpgradeOption"`
	RestoreVM bool `json:"restoreVM"`
	// LogReadyTimeout is for Harvester alone.
	LogReadyTimeout any `json:"logReadyTimeout"`
}

// ApplyDefaults fills the fields that the spec leaves out from the setting, which may be nil.
// An error means that the setting is invalid and that the spec is unchanged.
func ApplyDefaults(spec *v1beta1.UpgradePlanSpec, setting *foreign.Setting, nodes []string) error {
	defaults, _, err := readConfig(setting, nodes)
	if err != nil {
		return err
	}
	if own := spec.ImagePreloadOption; own == nil || own.Concurrency == nil {
		spec.ImagePreloadOption = cmp.Or(defaults.ImagePreloadOption, own)
	}
	spec.NodeUpgradeOption = cmp.Or(spec.NodeUpgradeOption, defaults.NodeUpgradeOption)
	spec.RestoreVM = cmp.Or(spec.RestoreVM, defaults.RestoreVM)
	return nil
}

// UnusedConfig says what a valid setting holds that has no effect. Harvester accepts all of it.
func UnusedConfig(setting *foreign.Setting, nodes []string) []string {
	_, unused, _ := readConfig(setting, nodes)
	return unused
}

func readConfig(setting *foreign.Setting, nodes []string) (defaults v1beta1.UpgradePlanSpec, unused []string, err error) {
	if setting == nil {
		return defaults, nil, nil
	}
	text := textOf(setting)
	if text == "" {
		return defaults, nil, nil
	}
	var c config
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return defaults, nil, invalidConfig(explainJSON(err))
	}
	concurrency, err := c.concurrency()
	if err != nil {
		return defaults, nil, invalidConfig(err)
	}
	for _, key := range strangeKeys(text) {
		unused = append(unused, "the setting has the key "+key+", which Harvester does not have and nothing reads")
	}
	switch mode := c.Nodes.Strategy.Mode; tidy(mode) {
	case "", "auto":
		if len(c.Nodes.Strategy.PauseNodes) > 0 {
			unused = append(unused, "the setting lists pauseNodes, but pauses none, because nodeUpgradeOption.strategy.mode is not manual")
		}
	case "manual":
		existing, listed := sets.New(nodes...), sets.New[string]()
		for _, node := range c.Nodes.Strategy.PauseNodes {
			listed.Insert(tidy(node))
		}
		if listed.Len() == 0 {
			listed = existing
		}
		defaults.NodeUpgradeOption = &v1beta1.NodeUpgradeOption{PauseNodes: sets.List(listed.Intersection(existing))}
		if unknown := listed.Difference(existing); unknown.Len() > 0 {
			unused = append(unused, "the setting pauses nodes that do not exist: "+strings.Join(sets.List(unknown), ", "))
		}
	default:
		return defaults, nil, invalidConfig(fmt.Errorf("nodeUpgradeOption.strategy.mode is %q, and must be auto or manual", mode))
	}
	// Harvester's stock default preloads one node at a time, which nobody chose and which is slow.
	if trim(setting.Value) != "" {
		defaults.ImagePreloadOption = &v1beta1.ImagePreloadOption{Concurrency: &concurrency}
	}
	if c.RestoreVM {
		defaults.RestoreVM = ptr.To(true)
	}
	return defaults, unused, nil
}

func textOf(setting *foreign.Setting) string {
	return cmp.Or(trim(setting.Value), trim(setting.Default))
}

// strangeKeys returns the paths of the keys that config lacks. As in Harvester, letter case does not count.
func strangeKeys(text string) []string {
	var typed, known map[string]any
	// The text has been read once already, and a config always marshals.
	all, _ := json.Marshal(config{})
	_, _ = json.Unmarshal([]byte(text), &typed), json.Unmarshal(all, &known)
	return keysBeyond(typed, known, "")
}

func keysBeyond(typed, known map[string]any, path string) (strange []string) {
	names := slices.Collect(maps.Keys(known))
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		if i < 0 {
			strange = append(strange, strconv.Quote(path+key))
			continue
		}
		typedPart, _ := typed[key].(map[string]any)
		knownPart, _ := known[names[i]].(map[string]any)
		strange = append(strange, keysBeyond(typedPart, knownPart, path+key+".")...)
	}
	return strange
}

func (c config) concurrency() (int, error) {
	strategy := c.Preload.Strategy
	if strategy.Concurrency < 0 {
		return 0, fmt.Errorf("imagePreloadOption.strategy.concurrency is %d, and must not be negative", strategy.Concurrency)
	}
	switch tidy(strategy.Type) {
	case "skip":
		return -1, nil
	case "sequential":
		return 1, nil
	case "parallel":
		return strategy.Concurrency, nil
	}
	return 0, fmt.Errorf("imagePreloadOption.strategy.type is %q, and must be skip, sequential or parallel", strategy.Type)
}

func invalidConfig(cause error) error {
	return fmt.Errorf("setting %s is invalid: %w", ConfigSetting, cause)
}

// explainJSON speaks of the document, where the decoder's error speaks of Go types.
func explainJSON(err error) error {
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(mismatch.Field, "the whole value"), mismatch.Value)
	}
	return fmt.Errorf("it is not JSON: %w", err)
}

package planner

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const installerImage, drainHashVariable = "rancher/system-agent-installer-rke2:", "DRAIN_HASH="

// nodePlan is what the planner asks of a node's agent.
type nodePlan struct {
	KubernetesVersion, DrainHash string
}

// storedPlan is the part of Rancher's format that holds a nodePlan.
type storedPlan struct {
	Instructions []instruction `json:"instructions"`
}

type instruction struct {
	Name  string   `json:"name"`
	Image string   `json:"image"`
	Env   []string `json:"env,omitempty"`
}

// firstPlan is the one that a node has before any upgrade.
func firstPlan(s *scenario.Scenario, node string) nodePlan {
	plan := nodePlan{KubernetesVersion: s.Source().Kubernetes}
	if !slices.Contains(s.Rancher.SkipHooks, node) {
		plan.DrainHash = specFor(plan.KubernetesVersion, rkeConfig{}).drainHash()
	}
	return plan
}

func (p nodePlan) encode() []byte {
	install := instruction{Name: "install", Image: installerImage + strings.ReplaceAll(p.KubernetesVersion, "+", "-")}
	if p.DrainHash != "" {
		install.Env = []string{drainHashVariable + p.DrainHash}
	}
	content, _ := json.Marshal(storedPlan{[]instruction{install}}) // strings always encode
	return content
}

// decodePlan returns an empty plan for one that is missing or of another format.
func decodePlan(content []byte) nodePlan {
	var stored storedPlan
	if json.Unmarshal(content, &stored) != nil || len(stored.Instructions) == 0 {
		return nodePlan{}
	}
	install := stored.Instructions[0]
	return nodePlan{
		KubernetesVersion: strings.Replace(strings.TrimPrefix(install.Image, installerImage), "-rke2", "+rke2", 1),
		DrainHash:         strings.TrimPrefix(strings.Join(install.Env, ""), drainHashVariable),
	}
}

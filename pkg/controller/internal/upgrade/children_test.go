package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

func TestToolkitImage(t *testing.T) {
	const managers, isos = "mirror.example.com:5000/toolkit:v1", "rancher/toolkit:v2"
	for name, c := range map[string]struct{ managers, isos, tag, repository, want string }{
		"the manager's":                 {managers, "", "", "", managers},
		"the ISO's wins":                {managers, isos, "", "", isos},
		"a tag wins over the ISO's":     {managers, isos, "fix", "", "mirror.example.com:5000/toolkit:fix"},
		"a repository keeps the tag":    {managers, isos, "", "example.com/own", "example.com/own:v2"},
		"both":                          {managers, isos, "fix", "example.com/own", "example.com/own:fix"},
		"a tag replaces a digest":       {"toolkit:v1@sha256:abc", "", "fix", "", "toolkit:fix"},
		"a port is not taken for a tag": {"mirror.example.com:5000/toolkit", "", "fix", "", "mirror.example.com:5000/toolkit:fix"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{Upgrade: c.tag}}
			plan.Annotations = map[string]string{"management.harvesterhci.io/upgrade-toolkit-image": c.repository}
			assert.Equal(t, c.want, toolkitImage(plan, c.managers, c.isos))
		})
	}
}

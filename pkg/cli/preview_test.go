package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/checks/preview"
)

func TestChangeRequest(t *testing.T) {
	const odd = "<img src=x> | [a](b) *c* \x1b[2J\n# ```"
	var many []string
	for i := range 12 {
		many = append(many, fmt.Sprint("shop/web-", i))
	}
	p := &preview.Preview{
		At: time.Date(2026, 5, 1, 9, 0, 0, 0, time.UTC), From: "v1.7.1", To: "v1.8.0", WorkersAtOnce: 2,
		Spec: v1beta1.UpgradePlanSpec{PrepareOnly: true, NodeUpgradeOption: &v1beta1.NodeUpgradeOption{
			Window: &v1beta1.MaintenanceWindow{Days: []string{"Sat"}, Start: "22:00", End: "04:00", TimeZone: "Europe/Berlin"},
			Soak:   &metav1.Duration{Duration: 10 * time.Minute},
		}},
		Components: []preview.Component{
			{Name: "Harvester", Before: "v1.7.1", After: "v1.8.0"}, {Name: "Rancher", After: "a|b"},
			{Name: "Monitoring chart", Before: "107.1.0+up69.8.2-rancher.15", After: "108.0.2+up77.9.1-rancher.11"},
		},
		Nodes: []preview.Node{
			{Name: "node-1", Turn: 1, Role: preview.Management, Migrates: many},
			{Name: "node-3", Turn: 2, Role: preview.Worker, Paused: true, Stops: []preview.VM{{Name: "ml/train", Why: "it uses the GPU gpu0"}}},
			{Name: "node-2", Turn: 3, Role: preview.Worker, Migrates: many[:1], Holds: []preview.VM{{Name: "lab/odd", Why: odd}}},
		},
		PointOfNoReturn: preview.PointOfNoReturn{Phase: v1beta1.PhaseClusterUpgrading},
		Duration: preview.Duration{
			Prepare: preview.Range{Least: 720, Most: 1920}, Disrupt: preview.Range{Least: 3180, Most: 5040}, Total: preview.Range{Least: 3900, Most: 6960}, Basis: "published runs",
		},
		Checks: checks.Report{
			ISO:      &checks.Verification{From: "https://me:secret@mirror.example.org/h.iso", Verified: true, Release: "v1.8.0"},
			Findings: checks.Findings{{Check: "vm-migration", Severity: checks.Warning, Message: odd, Remedy: "stop the VM"}},
		},
	}
	for name, markdown := range map[string]bool{"preview.txt": false, "preview.md": true} {
		text, path := changeRequest(&document{markdown: markdown}, p), filepath.Join("testdata", name)
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		}
		golden, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(golden), text)
		for line := range strings.Lines(text) {
			assert.True(t, markdown || len(line) <= 81, line)
		}
	}
}

package cli

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// testReport has two plans that are gone, and of which only testdata/history.yaml is left.
func testReport(b bench) {
	b.expect(2, "there is no UpgradePlan", "report")
	b.expect(2, "it must be json, yaml or markdown", "report -o html")
	text, err := os.ReadFile("testdata/history.yaml")
	require.NoError(b, err)
	var stored []*history.Plan
	require.NoError(b, yaml.UnmarshalStrict(text, &stored))
	for _, plan := range stored {
		require.NoError(b, history.NewStore(b.client).Save(b.Context(), plan))
	}

	for file, line := range map[string]string{"report.txt": "report", "report.md": "report first -o Markdown"} {
		printed, path := b.expect(0, "Succeeded", line), filepath.Join("testdata", file)
		if *update {
			require.NoError(b, os.WriteFile(path, []byte(printed), 0o644))
		}
		golden, err := os.ReadFile(path)
		require.NoError(b, err)
		assert.Equal(b, string(golden), printed)
		assert.NotRegexp(b, ` \n|\x1b|secret`, printed)
	}
	assert.NotRegexp(b, `.{81}`, b.expect(0, "", "report", " UP/Second "))
	var asJSON, asYAML history.Report
	require.NoError(b, json.Unmarshal([]byte(b.expect(0, "", "report -o json")), &asJSON))
	require.NoError(b, yaml.UnmarshalStrict([]byte(b.expect(0, "", "report -o yaml")), &asYAML))
	assert.Equal(b, asJSON, asYAML)
	assert.EqualValues(b, 3900, asJSON.VMs[0].SecondsOff, "the outage that spans both plans")
	b.expect(0, "still tells of them: NAME FROM TO STATE STARTED (UTC) TIME first v1.7.1 v1.8.0 Failed", "history")
	b.expect(2, `no plan "third", and no history of one`, "report third")

	b.start("refused")
	b.move("refused", v1beta1.PhaseInitializing, v1beta1.PhaseFailed)
	b.expect(0, "Plans first, second", "report")
	b.expect(0, "Plans refused", "report refused")
	b.start("unkept")
	b.move("unkept", v1beta1.PhaseInitializing, v1beta1.PhaseISODownloading, v1beta1.PhaseImagePreloading)
	b.expect(0, "No history was kept of plan unkept", "report")
}

// testReportAtScale stores upgrades of 200 nodes whose 5,000 VMs each move twice, and have names that hardly compress.
func testReportAtScale(b bench) {
	const nodes, vms, upgrades = 200, 5000, 5
	store := history.NewStore(b.client)
	for upgrade := range upgrades {
		began := time.Date(2020+upgrade, time.May, 2, 22, 0, 0, 0, time.UTC)
		at := func(seconds, lasting int) history.Span {
			return history.Span{Started: began.Add(time.Duration(seconds) * time.Second), Ended: began.Add(time.Duration(seconds+lasting) * time.Second)}
		}
		node := func(i int) string { return fmt.Sprintf("harvester-prod-node-%03d", i%nodes) }
		plan := &history.Plan{
			Format: history.Format, Name: fmt.Sprint("up-", upgrade), UID: types.UID(fmt.Sprint(upgrade)), Upgrade: fmt.Sprint(upgrade),
			State: progress.Succeeded, Finished: true, Span: at(0, 900*nodes), Nodes: map[string]history.Turn{},
		}
		for i := range nodes {
			plan.Nodes[node(i)] = history.Turn{State: v1beta1.NodeImageCleaned, Span: at(900*i, 800+i)}
			plan.Events = append(plan.Events, history.Event{At: at(900*i, 0).Started, Reason: "NodesResumed", Message: "Resumed: " + node(i)})
		}
		for i := range vms {
			random := sha256.Sum256(fmt.Append(nil, i))
			name := fmt.Sprintf("tenant-%x/vm-%x", random[:8], random[8:28])
			for _, from := range []int{i, int(random[28])} {
				span := at(900*(from%nodes)+int(random[29]), int(random[30]))
				plan.Migrations = append(plan.Migrations, history.Migration{VM: name, From: node(from), To: node(from + int(random[31])), Span: span})
			}
			if i%10 == 0 {
				plan.Outages = append(plan.Outages, history.Outage{VM: name, Node: node(i), Span: at(i, 700), Outcome: history.Restarted})
			}
		}
		require.NoError(b, store.Save(b.Context(), plan), "the API server enforces the limit")
	}
	stored, err := kube.ConfigMaps.In(b.client, contract.HarvesterNamespace).Get(b.Context(), history.Name)
	require.NoError(b, err)
	for key, packed := range stored.BinaryData {
		b.Logf("%s: %d KiB", key, len(packed)>>10)
	}
	b.expect(2, "no history of one", "report up-0")
	b.expect(0, "5000 migrated, 500 stopped", "report up-3")

	var report history.Report
	require.NoError(b, json.Unmarshal([]byte(b.expect(0, "", "report -o json")), &report))
	assert.Equal(b, "up-4", report.Plan)
	assert.Len(b, report.Nodes, nodes)
	assert.Len(b, report.VMs, vms)
	assert.Empty(b, report.Gaps)
	if testing.Verbose() {
		for _, line := range []string{"report", "report -o markdown", "report -o json", "report -o yaml", "history"} {
			began := time.Now()
			b.expect(0, "", line)
			b.Logf("%s: %s", line, time.Since(began))
		}
	}
}

func TestTheSummaryNamesAVMThatWasReleased(t *testing.T) {
	stopped := func(name string, outcome history.Outcome) history.VM {
		return history.VM{Name: name, SecondsOff: 1200, Outages: []history.Outage{{Outcome: outcome}}}
	}
	d := new(documentFormat).newDocument()
	accountSummary(d, history.Report{VMs: []history.VM{stopped("ns/db", history.Released), stopped("ns/web", history.Restarted)}})
	assert.Regexp(t, `(?s)Not seen to start +ns/db\n.*off for at least\s+20m`, d.String())
}

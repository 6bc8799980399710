package scenario_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

func compose(t *testing.T, sources ...string) (*scenario.Scenario, error) {
	t.Helper()
	text, err := scenario.Compose(sources...)
	if err != nil {
		return nil, err
	}
	return scenario.Parse(text, 0)
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestBuiltInScenariosSayWhatToExpect(t *testing.T) {
	require.NotEmpty(t, scenario.Names())
	for _, name := range scenario.Names() {
		s, err := compose(t, name)
		require.NoError(t, err, name)
		assert.Contains(t, strings.ToLower(s.Description), "remedy", name)
		require.NotEmpty(t, s.Incidents, name)
		for _, incident := range s.Incidents {
			assert.Equal(t, name, strings.Split(incident.Name, "/")[0])
			followsAdvice := incident.Advice != "" || slices.ContainsFunc(incident.Remedy, func(action scenario.Action) bool {
				return action.RunAdvice != "" || action.RunAdviceOnHost != nil
			})
			assert.Equal(t, incident.Remedy != nil, followsAdvice, "%s must have a remedy just when it follows the printed one", incident.Name)
		}
	}
}

func TestComposeMergesMapsAndJoinsLists(t *testing.T) {
	s, err := compose(t,
		fileWith(t, "{nodes: [{}, {}], plan: {restoreVM: true}, vms: [{name: a}]}"),
		fileWith(t, ""),
		fileWith(t, "{plan: {force: true}, vms: [{name: a}, {name: b}]}"))
	require.NoError(t, err)
	assert.Len(t, s.Nodes, 2)
	assert.Len(t, s.VMs, 2)
	assert.JSONEq(t, `{"restoreVM": true, "force": true}`, string(s.Plan))

	s, err = compose(t, fileWith(t, "vms: []"))
	require.NoError(t, err)
	assert.Empty(t, s.VMs)
}

func TestComposeRefuses(t *testing.T) {
	incident := func(content string) []string { return []string{fileWith(t, "incidents: [{name: a, "+content+"}]")} }
	for problem, sources := range map[string][]string{
		"lists the built-in ones":          {"no-such-scenario"},
		".yaml: invalid scenario":          {fileWith(t, "[1]")},
		"iso.fault is both wrong-checksum": {"wrong-checksum", fileWith(t, "iso: {fault: html}")},
		`Duplicate value: "node-3"`:        {"tainted-nodes", "late-node"},
		"exactly one key":                  incident("do: [{undo: true, retry: true}]"),
		`Not found: "node-9"`:              incident("do: [powerOff: node-9]"),
		`Not found: ""`:                    incident("when: {command: {run: reboot}}"),
		`Unsupported value: "drain"`:       incident("when: {pod: {run: drain}}"),
		"does not pass by itself":          incident("then: [undo: true], remedy: [undo: true]"),
	} {
		_, err := compose(t, sources...)
		assert.ErrorContains(t, err, problem)
	}
}

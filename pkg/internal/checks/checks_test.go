package checks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func TestTheManualListsEveryCheckWithItsTraits(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "checks.md"))
	require.NoError(t, err)
	for _, c := range all {
		row := regexp.MustCompile("(?m)^\\| `" + c.name + "`([^|]*)\\|").FindSubmatch(manual)
		if assert.NotNil(t, row, c.name) {
			assert.Equal(t, c.is(essential), strings.Contains(string(row[1]), "always"), c.name)
			assert.Equal(t, c.is(lenient), strings.Contains(string(row[1]), "lenient"), c.name)
		}
	}
}

func TestInputsAreReadOnceAndRetriedOnlyIfThatCanHelp(t *testing.T) {
	counted := func(tries *int, results ...error) *input {
		return &input{what: "a thing", read: func(context.Context, *kube.Client, *snapshot) error {
			*tries++
			return results[min(*tries, len(results))-1]
		}}
	}
	var flakyTries, forbiddenTries, dependentTries int
	flaky := counted(&flakyTries, errors.New("connection reset"), nil)
	forbidden := counted(&forbiddenTries, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
	dependent := counted(&dependentTries, nil)
	dependent.after = forbidden

	s := read(t.Context(), nil, Request{}, needs(flaky, dependent, flaky, forbidden))
	assert.Equal(t, []int{2, 1, 0}, []int{flakyTries, forbiddenTries, dependentTries})
	assert.NoError(t, s.failure(needs(flaky)))

	for traits, want := range map[trait]Severity{0: Unchecked, advisory: Warning} {
		findings := check{traits: traits, needs: needs(flaky, dependent)}.evaluate(s)
		require.Len(t, findings, 1)
		assert.Equal(t, want, findings[0].Severity)
		assert.Contains(t, findings[0].Message, "could not run: reading a thing")
	}
}

func TestManyFindingsOfOneCheckLeaveRoomForTheOthers(t *testing.T) {
	var findings Findings
	for i := range 5000 {
		findings = append(findings, Finding{Check: "many", Object: foreign.VMs.Ref("default", fmt.Sprint("vm-", i))})
	}
	text := append(findings, Finding{Check: "last", Message: "two\nlines"}).String()
	assert.Len(t, strings.Split(text, "\n"), 7)
	assert.Contains(t, text, "4995 more, such as default/vm-5, default/vm-6")
	assert.Contains(t, text, "[last] two lines")

	for i := range findings {
		findings[i].Check = fmt.Sprint(i)
	}
	assert.Less(t, len(findings.String()), 32768, "a condition's message can be no longer")
}

func TestResumes(t *testing.T) {
	unfinished := &record.Record{Source: "v1.7.1", VersionName: "mirror", Image: "iso", Release: &v1beta1.ReleaseMetadata{Harvester: "v1.8.0"}}
	for spec, resumes := range map[v1beta1.UpgradePlanSpec]bool{
		{Version: "v1.8.0"}: true, {Version: "1.8.0"}: true, {Version: "mirror"}: true, {Image: "harvester-system/iso"}: true,
		{Version: "v1.8.1"}: false, {Image: "other"}: false, {Image: "other", Version: "v1.8.0"}: false, {}: false,
	} {
		err := Resumes(&v1beta1.UpgradePlan{Spec: spec}, unfinished)
		if resumes {
			assert.NoError(t, err, "%+v", spec)
		} else {
			assert.ErrorContains(t, err, "spec.version v1.8.0", "%+v", spec)
		}
	}
}

func TestFreeAddresses(t *testing.T) {
	pool := &foreign.IPPool{}
	pool.Spec.Range, pool.Spec.Allocations = "192.0.2.0/28", map[string]struct{}{"9": {}, "10": {}}
	for want, n := range map[int]network{
		12:  {Range: "192.0.2.5/28"},
		5:   {Range: "192.0.2.0/28", Exclude: []string{"192.0.2.0/29", "192.0.2.4/30"}},
		254: {Range: "198.51.100.0/24"},
		0:   {Range: "192.0.2.1/32"},
	} {
		free, err := n.free([]*foreign.IPPool{pool})
		require.NoError(t, err)
		assert.Equal(t, want, free, "%+v", n)
	}
}

func parse[T any](t *testing.T, format string, args ...any) *T {
	object := new(T)
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	return object
}

// clusterOf has a node for each letter: h for a host with 10 GiB of memory, w for a witness.
func clusterOf(t *testing.T, layout string) *snapshot {
	s := read(t.Context(), nil, Request{Plan: &v1beta1.UpgradePlan{}}, nil)
	for i, role := range layout {
		node := parse[corev1.Node](t, `{metadata: {name: node-%d, labels: {%s: "true"}},
			status: {allocatable: {memory: 10Gi, cpu: 8}, conditions: [{type: Ready, status: "True"}]}}`, i, foreign.ManagedLabel)
		if role == 'w' {
			node.Labels[foreign.WitnessLabel] = "true"
		}
		s.nodes = append(s.nodes, node)
	}
	return s
}

func severities(findings Findings) (all []Severity) {
	for _, finding := range findings {
		all = append(all, finding.Severity)
	}
	return all
}

func TestVolumesAreJudgedByTheStorageNodes(t *testing.T) {
	for _, c := range []struct {
		layout, robustness string
		replicas           int
		want               []Severity
	}{
		{"h", "healthy", 1, nil},
		{"hw", "healthy", 1, nil},
		{"hh", "healthy", 1, []Severity{Blocker}},
		{"h", "degraded", 3, nil},
		{"hh", "degraded", 2, []Severity{Warning}},
		{"hhw", "degraded", 2, []Severity{Blocker}},
		{"hhw", "degraded", 3, []Severity{Warning}},
		{"hhh", "degraded", 3, []Severity{Blocker}},
		{"hhh", "faulted", 3, []Severity{Warning}},
	} {
		s := clusterOf(t, c.layout)
		s.volumes = append(s.volumes, parse[foreign.Volume](t, `{spec: {numberOfReplicas: %d}, status: {state: attached, robustness: %s}}`, c.replicas, c.robustness))
		assert.Equal(t, c.want, severities(append(checkVolumeHealth(s), checkSingleReplicas(s)...)), "%+v", c)
	}
}

func TestRoomForANodesVMs(t *testing.T) {
	for name, c := range map[string]struct {
		// memory is that of each VM, in GiB, by node.
		memory [][]int
		want   []Severity
	}{
		"an exact fit":       {[][]int{{5, 5}, {5}, {5}}, nil},
		"too little in all":  {[][]int{{4, 4}, {4}}, []Severity{Blocker, Blocker}},
		"one VM is too big":  {[][]int{{8}, {3}, {3}}, []Severity{Blocker}},
		"the room is spread": {[][]int{{3, 3, 3}, {1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}}, []Severity{Warning}},
		"a single node":      {[][]int{{9}}, nil},
	} {
		s := clusterOf(t, strings.Repeat("h", len(c.memory)))
		for node, sizes := range c.memory {
			for _, size := range sizes {
				s.loads = append(s.loads, launcherOn(t, node, len(s.loads), size))
			}
		}
		assert.Equal(t, c.want, severities(checkVMCapacity(s)), name)
	}
}

func TestTheOldestSourceIncludesItsReleaseCandidates(t *testing.T) {
	for version, findings := range map[string]int{"v1.7.0": 1, "v1.7.1-rc2": 0, "v1.7.1": 0, "master-head": 0} {
		setting := parse[foreign.Setting](t, "{metadata: {name: server-version}, value: %s}", version)
		assert.Len(t, checkSourceVersion(&snapshot{settings: []*foreign.Setting{setting}}), findings, version)
	}
}

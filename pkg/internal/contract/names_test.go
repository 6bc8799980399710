package contract

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// A later release finds an earlier one's children by these names.
func TestNamesNeverChange(t *testing.T) {
	assert.Equal(t, "up-iso", ChildName("up", ComponentISO))
	assert.Equal(t, "up-repo", RepoName("up"))
	assert.Equal(t, "up-restore-vm", RestoreListName("up"))
	assert.Equal(t, "up-node-upgrade-pre-drain-node-1", NodeJobName("up", PreDrain, "node-1", 0))
	assert.Equal(t, "up-node-upgrade-round2-post-drain-node-1", NodeJobName("up", PostDrain, "node-1", 2))
	assert.Equal(t, "http://up-repo.harvester-system/harvester-iso", RepoURL("up-repo"))
	assert.Equal(t, "up-1-8-0-repo-5dc794ba", RepoName("1.8.0"))
	assert.Equal(t, "hvst-upgrade-abcde-node-upgrade-single-node-upgrade-rack-457d3e", ShortDigestJobName("hvst-upgrade-abcde", SingleNodeUpgrade, "rack-1-host-22.dc.example.com", 0))
}

func TestNodesShareNoJobName(t *testing.T) {
	for plan := range 500 {
		names := sets.New[string]()
		for node := range 200 {
			names.Insert(NodeJobName(fmt.Sprintf("hvst-upgrade-%05d", plan), PreDrain, fmt.Sprintf("harvester-prod-node-%03d", node), 0))
		}
		require.Len(t, names, 200)
	}
}

func TestAnyLegalNameGivesLegalChildren(t *testing.T) {
	testenv.SeedProperties(t)
	legalName := rapid.Custom(func(t *rapid.T) string {
		labels := rapid.SliceOfN(rapid.StringMatching(`[a-z0-9]([a-z0-9-]{0,58}[a-z0-9])?`), 1, 4).Draw(t, "labels")
		return strings.Join(labels, ".")
	})
	rapid.Check(t, func(t *rapid.T) {
		plan, node := legalName.Draw(t, "plan"), legalName.Draw(t, "node")
		job := NodeJobName(plan, PreDrain, node, 0)
		require.Empty(t, validation.IsDNS1123Subdomain(job))
		require.Empty(t, validation.IsValidLabelValue(job), "a Job's name becomes a label")
		require.Empty(t, validation.IsDNS1035Label(RepoName(plan)))
		require.Empty(t, validation.IsQualifiedName("plan.upgrade.cattle.io/"+ChildName(plan, ComponentImagePreload)))
		require.Empty(t, validation.IsValidLabelValue(LabelValue(node)))
		require.NotEqual(t, job, NodeJobName(plan, PostDrain, node, 0))
		require.NotEqual(t, job, NodeJobName(plan, PreDrain, node, 1))
	})
}

package vms

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// hostsWith gives the nodes n0, n1 and so on, which offer "memory/cpu".
func hostsWith(offers ...string) (c Cluster) {
	for i, offer := range offers {
		memory, cpu, _ := strings.Cut(offer, "/")
		c.Nodes = append(c.Nodes, patch(node(fmt.Sprint("n", i)), "status: {allocatable: {memory: %s, cpu: %s}}", memory, cpu))
	}
	return c
}

func TestLeftover(t *testing.T) {
	onlyN1 := nodeAffinity("In", "n0, n1")
	for name, c := range map[string]struct {
		others      []string
		small, want string
	}{
		"the large VM chooses first":       {others: []string{"7/9", "2/9"}},
		"room on two nodes is no sum":      {others: []string{"5/9", "5/9"}, want: "large"},
		"CPU counts too":                   {others: []string{"9/1"}, want: "small"},
		"the choosy VM chooses before all": {others: []string{"7/9", "6/9"}, small: onlyN1},
		"room where it may not go":         {others: []string{"1/9", "9/9"}, small: onlyN1, want: "small"},
		"a pinned VM needs none":           {others: []string{"6/9"}, small: "nodeSelector: {kubernetes.io/hostname: n0}"},
	} {
		cluster := hostsWith(append([]string{"9/9"}, c.others...)...)
		cluster.Pods = []*foreign.PodLoad{launcher("small", "n0", "memory: 2, cpu: 1", c.small), launcher("large", "n0", "memory: 6, cpu: 1", "")}
		left := ""
		if guest := cluster.Placement().Leftover(func(node string) bool { return node == "n0" }); guest != nil {
			left = guest.Name
		}
		assert.Equal(t, c.want, left, name)
	}
}

func TestPlaces(t *testing.T) {
	const overQuota = `Pending, conditions: [{type: migrationRejectedByResourceQuota, status: "True"}]`
	for name, c := range map[string]struct {
		here   []string
		limits foreign.MigrationLimits
		want   int
	}{
		"two from a node":              {want: 2},
		"one that waits counts":        {here: []string{"Pending", "Failed"}, want: 1},
		"one that a quota refuses not": {here: []string{overQuota, "Running"}, want: 1},
		"none beyond the limit":        {here: slices.Repeat([]string{"Running"}, 3)},
		"fewer in the cluster":         {limits: foreign.MigrationLimits{PerCluster: 1}, want: 1},
		"the cluster's own limits":     {limits: foreign.MigrationLimits{PerCluster: 9, PerNode: 7}, want: 7},
	} {
		cluster := Cluster{Limits: c.limits}
		var here []Verdict
		for _, status := range c.here {
			here = append(here, Verdict{Migration: patch(&foreign.Migration{}, "status: {phase: %s}", status)})
		}
		assert.Equal(t, c.want, cluster.Places(here), name)
	}
}

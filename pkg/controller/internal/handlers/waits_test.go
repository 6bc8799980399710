package handlers

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func TestAWaitShowsOnceItHasLastedAndKeepsItsAge(t *testing.T) {
	var w waits
	current := []v1beta1.Blocker{{Reason: "NodeNotBack", Node: "node-1", Message: "first"}}
	shown, recheck := w.settle(current, nil, noon, false)
	assert.Empty(t, shown)
	assert.Equal(t, briefWait, recheck)

	shown, recheck = w.settle(current, shown, noon.Add(briefWait), false)
	require.Len(t, shown, 1)
	assert.Equal(t, noon, shown[0].Since.Time)
	assert.Zero(t, recheck)

	var restarted waits
	again, _ := restarted.settle(current, shown, noon.Add(time.Hour), false)
	assert.Equal(t, shown, again, "an unchanged wait must cause no write, even after a restart")

	current[0].Message = "reworded"
	reworded, _ := restarted.settle(current, shown, noon.Add(2*time.Hour), false)
	assert.Equal(t, noon, reworded[0].Since.Time)

	gone, _ := restarted.settle(nil, reworded, noon.Add(3*time.Hour), false)
	anew, _ := restarted.settle(current, gone, noon.Add(4*time.Hour), true)
	assert.Equal(t, noon.Add(4*time.Hour), anew[0].Since.Time)
}

func TestALongListIsSortedAndCapped(t *testing.T) {
	var current []v1beta1.Blocker
	for i := 50; i > 0; i-- {
		current = append(current, v1beta1.Blocker{Reason: "JobRunning", Node: fmt.Sprintf("node-%02d", i)})
	}
	var w waits
	shown, _ := w.settle(current, nil, noon, true)
	require.Len(t, shown, mostBlockers)
	assert.Equal(t, "node-01", shown[0].Node)
	assert.Equal(t, "31 more are not listed", shown[mostBlockers-1].Message)

	again, _ := w.settle(current, shown, noon.Add(time.Minute), false)
	assert.Equal(t, shown, again)
}

func TestManyBlockersOfOneSortHideNoOther(t *testing.T) {
	current := []v1beta1.Blocker{{Reason: "HeldForResume", Object: v1beta1.ObjectReference{Kind: "RKEControlPlane", Name: "local"}}}
	for i := range 30 {
		current = append(current, v1beta1.Blocker{Reason: "HeldForResume", Object: v1beta1.ObjectReference{Kind: "Node", Name: fmt.Sprint("node-", i)}})
	}
	var w waits
	shown, _ := w.settle(current, nil, noon, true)
	require.Len(t, shown, mostBlockers)
	assert.Equal(t, "RKEControlPlane", shown[mostBlockers-2].Object.Kind)
	assert.Equal(t, "12 more are not listed", shown[mostBlockers-1].Message)
}

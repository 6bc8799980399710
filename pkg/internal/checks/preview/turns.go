package preview

import (
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// inTurns numbers the turns of the nodes, which are in their order for going one at a time, and sorts them by that.
func (f facts) inTurns(nodes []Node, allowed int) (sorted []Node) {
	var workers []string
	byName, last := map[string]Node{}, 0
	for _, node := range nodes {
		if node.Role == Worker {
			workers, byName[node.Name] = append(workers, node.Name), node
		}
	}
	add := func(wanted func(Node) bool) {
		for _, node := range nodes {
			if wanted(node) {
				last++
				node.Turn = last
				sorted = append(sorted, node)
			}
		}
	}
	add(func(node Node) bool {
		return node.Role == Management || node.Role == Witness || node.Role == Worker && node.Done
	})

	rules := turns.Rules{Listed: turns.Listed(f.Plan), Allowed: allowed, Share: f.Storage.Sharing(contract.WaivedVolumes(f.Plan))}
	waiting := slices.DeleteFunc(slices.Clone(workers), func(name string) bool { return byName[name].Done })
	paused := func(name string) bool { return byName[name].Paused }
	fit := func(together []string) bool {
		return f.Placement.Leftover(func(node string) bool { return slices.Contains(together, node) }) == nil
	}
	for _, turn := range rules.Turns(waiting, rules.Sequence(workers), paused, fit) {
		last++
		for _, name := range turn.Nodes {
			node := byName[name]
			if node.Turn = last; allowed > 1 {
				node.LimitedBy = turn.Limit
			}
			sorted = append(sorted, node)
		}
	}
	add(func(node Node) bool { return node.Role == Unknown })
	return sorted
}

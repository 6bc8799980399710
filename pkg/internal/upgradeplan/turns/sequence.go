package turns

import (
	"math"
	"math/rand/v2"
	"slices"
)

// regroupings is how often Sequence tries for fewer turns.
const regroupings = 1000

// Sequence arranges the workers, which follow Compare, so that they take few turns. The listed ones
// stay first. The same input always gives the same sequence.
func (r Rules) Sequence(workers []string) []string {
	first := slices.IndexFunc(workers, func(node string) bool { return !slices.Contains(r.Listed, node) })
	if r.Allowed == 1 || first < 0 {
		return workers
	}
	rest := workers[first:]
	share, order := make([][]bool, len(rest)), make([]int, len(rest))
	for i, a := range rest {
		share[i], order[i] = make([]bool, len(rest)), i
		for j, b := range rest {
			share[i][j] = r.Share(a, b)
		}
	}

	// Grouping again with each group's members side by side never needs more groups, and may need fewer.
	best := r.group(order, share)
	groups, dice := slices.Clone(best), rand.New(rand.NewPCG(1, 1))
	for i := 0; i < regroupings && (len(best)-1)*r.Allowed >= len(rest); i++ {
		dice.Shuffle(len(groups), func(a, b int) { groups[a], groups[b] = groups[b], groups[a] })
		if groups = r.group(slices.Concat(groups...), share); len(groups) < len(best) {
			best = slices.Clone(groups)
		}
	}

	sequence := slices.Clone(workers[:first])
	for _, i := range slices.Concat(chain(best, share)...) {
		sequence = append(sequence, rest[i])
	}
	return sequence
}

// group puts each worker into the first group that can take it.
func (r Rules) group(order []int, share [][]bool) (groups [][]int) {
	for _, worker := range order {
		i := slices.IndexFunc(groups, func(group []int) bool {
			return len(group) < r.Allowed && !slices.ContainsFunc(group, func(member int) bool { return share[worker][member] })
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], worker)
	}
	return groups
}

// chain puts after each group the one that shares least with it. A worker waits until the replicas of the earlier
// ones that it shares a volume with are rebuilt, so a zone is best finished before the next begins.
func chain(groups [][]int, share [][]bool) [][]int {
	for i := 1; i < len(groups); i++ {
		next, fewest := i, math.MaxInt
		for j := i; j < len(groups); j++ {
			if pairs := sharedPairs(groups[i-1], groups[j], share); pairs < fewest {
				next, fewest = j, pairs
			}
		}
		groups[i], groups[next] = groups[next], groups[i]
	}
	return groups
}

func sharedPairs(some, others []int, share [][]bool) (pairs int) {
	for _, a := range some {
		for _, b := range others {
			if share[a][b] {
				pairs++
			}
		}
	}
	return pairs
}

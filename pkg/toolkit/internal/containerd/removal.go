package containerd

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
)

// Removals asks the runtime what it has and uses, and chooses among that.
func (r Runtime) Removals(ctx context.Context, stale []string) ([][]string, error) {
	images, err := r.Images(ctx)
	if err != nil {
		return nil, err
	}
	inUse, err := r.InUse(ctx)
	if err != nil {
		return nil, err
	}
	return Removals(images, inUse, stale), nil
}

// Removals returns, for each image that has a stale name, the names to take from it. Images that are
// pinned, or in use under any of their names, are left alone.
func Removals(images []Image, inUse, stale []string) [][]string {
	names, protected := map[string][]string{}, map[string]bool{}
	for _, image := range images {
		names[image.Digest] = append(names[image.Digest], image.Name)
		if image.Pinned || slices.Contains(inUse, image.Name) {
			protected[image.Digest] = true
		}
	}
	var removals [][]string
	for _, digest := range slices.Sorted(maps.Keys(names)) {
		if removal := removalOf(names[digest], stale); len(removal) > 0 && !protected[digest] {
			removals = append(removals, removal)
		}
	}
	return removals
}

// removalOf picks among the names of one image. Kubernetes adds names by ID and by digest, which
// would keep the content alive: they go when no other name is left. They go first, so that a run
// that is cut short leaves the stale name to find them by.
func removalOf(names, stale []string) []string {
	var listed, aliases []string
	for _, name := range names {
		if slices.Contains(stale, name) {
			listed = append(listed, name)
		} else {
			aliases = append(aliases, name)
		}
	}
	if len(listed) == 0 || slices.ContainsFunc(aliases, func(name string) bool { return !isAlias(name, listed) }) {
		return listed
	}
	return append(aliases, listed...)
}

func isAlias(name string, of []string) bool {
	ref := imageref.Parse(name)
	return strings.HasPrefix(name, "sha256:") || ref.Tag == "" && slices.ContainsFunc(of, func(listed string) bool {
		other := imageref.Parse(listed)
		return other.Registry == ref.Registry && other.Repository == ref.Repository
	})
}

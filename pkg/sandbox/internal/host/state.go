package host

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// The files of the state partition are tiny, and count for what real ones take.
const (
	usualStatePartition = 15 << 30
	// osSize is that of a release's files, in an image or in a folder.
	osSize    = 2200 << 20
	blockSize = 4096
)

var stateContents = []string{"active.img", "passive.img", "transition.img", "transition.imgTree"}

// stateSpace is what ext4 makes of the partition. Root may use all that is free, others what is available.
func (h *Host) stateSpace() (total, free, available int64) {
	total = cmp.Or(h.opts.StatePartition, usualStatePartition) * 975 / 1000
	free = total
	for _, name := range stateContents {
		if _, err := os.Stat(h.Path(statePath + "/cOS/" + name)); err == nil {
			free -= osSize
		}
	}
	return total, max(free, 0), max(free-total/20, 0)
}

func (h *Host) onReadOnlyState(name string) bool {
	return strings.HasPrefix(h.Path(name), h.Path(statePath)+"/") && !read(h, &h.stateWritable)
}

func stat(c *call) (string, error) {
	set := flags()
	fileSystem := set.BoolP("file-system", "f", false, "")
	format := set.StringP("format", "c", "", "")
	if set.Parse(c.args) != nil || !*fileSystem || *format == "" || set.NArg() != 1 || c.host.Path(set.Arg(0)) != c.host.Path(statePath) {
		return "", c.unsupported()
	}
	total, free, available := c.host.stateSpace()
	blocks := func(bytes int64) string { return fmt.Sprint(bytes / blockSize) }
	return strings.NewReplacer("%S", fmt.Sprint(blockSize), "%b", blocks(total), "%f", blocks(free), "%a", blocks(available)).Replace(*format) + "\n", nil
}

func du(c *call) (string, error) {
	set := flags()
	summarize := set.BoolP("summarize", "s", false, "")
	unit := set.Int64P("block-size", "B", 1024, "")
	set.BoolP("count-links", "l", false, "")
	if set.Parse(c.args) != nil || !*summarize || *unit < 1 || set.NArg() != 1 {
		return "", c.unsupported()
	}
	name := set.Arg(0)
	if _, err := os.Stat(c.host.Path(name)); err != nil {
		return "", err
	}
	source := c.mountedAt(name)
	if (source == "" || source == stateLabel) && !slices.Contains(stateContents, strings.TrimPrefix(name, statePath+"/cOS/")) {
		return "", c.unsupported()
	}
	return fmt.Sprintf("%d\t%s\n", osSize / *unit, name), nil
}

func rm(c *call) (string, error) {
	if len(c.args) != 1 {
		return "", c.unsupported()
	}
	if c.host.onReadOnlyState(c.args[0]) {
		return "", fmt.Errorf("cannot remove %s: read-only file system", c.args[0])
	}
	return "", os.Remove(c.host.Path(c.args[0]))
}

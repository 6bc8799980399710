package osupgrade

import (
	"context"
	"errors"

	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

const (
	stateDir     = "/run/initramfs/cos-state"
	stateFile    = stateDir + "/state.yaml"
	activeFile   = stateDir + "/cOS/active.img"
	passiveImage = stateDir + "/cOS/passive.img"
)

// halfBuilt is what an elemental that was killed leaves.
var halfBuilt = []string{stateDir + "/cOS/transition.img", stateDir + "/cOS/transition.imgTree"}

// PrepareStatePartition sets aside a state file that would break elemental, and makes room: it
// removes what an earlier run left, and punches holes in the fallback image. If that is the running OS,
// it becomes the active image instead, which elemental needs and keeps as the fallback.
func PrepareStatePartition(ctx context.Context, h *host.Host) error {
	state, stateErr := h.Read(stateFile)
	passive, passiveErr := h.Stat(passiveImage)
	active, activeErr := h.Stat(activeFile)
	onFallback, flagErr := h.Stat(fallbackFlag)
	leftovers, err := existing(h, halfBuilt...)
	broken := state != nil && !hasStateLabel(state)
	if err := errors.Join(stateErr, passiveErr, activeErr, flagErr, err); err != nil || !broken && passive == nil && leftovers == nil {
		return err
	}
	return h.WhileWritable(ctx, stateDir, func() (err error) {
		for _, name := range leftovers {
			if err := h.Remove(name); err != nil {
				return err
			}
		}
		if broken {
			if err := h.Write(stateFile+".bak", string(state)); err != nil {
				return err
			}
			if err := h.Remove(stateFile); err != nil {
				return err
			}
		}
		switch {
		case passive == nil:
		// Elemental moves the active image away a while before it puts the new one there.
		case onFallback != nil || active == nil:
			err = h.Rename(passiveImage, activeFile)
		default:
			_, err = h.Exec(ctx, host.Command{Args: []string{"fallocate", "--dig-holes", passiveImage}, Limit: imageLimit})
		}
		return err
	})
}

func hasStateLabel(content []byte) bool {
	var file struct{ State struct{ Label string } }
	return yaml.Unmarshal(content, &file) == nil && file.State.Label != ""
}

func existing(h *host.Host, names ...string) (found []string, _ error) {
	for _, name := range names {
		if info, err := h.Stat(name); err != nil {
			return nil, err
		} else if info != nil {
			found = append(found, name)
		}
	}
	return found, nil
}

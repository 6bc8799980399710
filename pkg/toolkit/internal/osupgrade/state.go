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
	passiveImage = stateDir + "/cOS/passive.img"
)

// PrepareStatePartition sets aside a state file that would break elemental, and makes room by
// punching holes in the fallback image.
func PrepareStatePartition(ctx context.Context, h *host.Host) (err error) {
	state, err := h.Read(stateFile)
	if err != nil {
		return err
	}
	passive, err := h.Stat(passiveImage)
	if err != nil {
		return err
	}
	broken := state != nil && !hasStateLabel(state)
	if !broken && passive == nil {
		return nil
	}

	if err := h.Run(ctx, "mount", "-o", "remount,rw", stateDir); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, h.Run(context.WithoutCancel(ctx), "mount", "-o", "remount,ro", stateDir))
	}()
	if broken {
		if err := h.Write(stateFile+".bak", string(state)); err != nil {
			return err
		}
		if err := h.Remove(stateFile); err != nil {
			return err
		}
	}
	if passive != nil {
		_, err = h.Exec(ctx, host.Command{Args: []string{"fallocate", "--dig-holes", passiveImage}, Limit: imageLimit})
	}
	return err
}

func hasStateLabel(content []byte) bool {
	var file struct{ State struct{ Label string } }
	return yaml.Unmarshal(content, &file) == nil && file.State.Label != ""
}

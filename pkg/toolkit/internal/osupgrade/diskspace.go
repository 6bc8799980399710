package osupgrade

import (
	"context"
	"fmt"
	"path"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	// Elemental copies the OS to a folder on the state partition, and from there into a sparse image
	// beside it. Writes to that image fail unseen once the partition is full, and elemental succeeds.
	copiesAtOnce = 2
	// mostNeeded is enough for any OS, since one that is larger than its image is not installed.
	mostNeeded = copiesAtOnce * imageMiB << 20
	// overheadPercent is for part-filled blocks and the file system's own tables.
	overheadPercent = 10

	// fallbackFlag exists while the host runs its fallback image.
	fallbackFlag = "/run/cos/passive_mode"
)

// CheckRoom fails for good unless the state partition can take a new OS. Only where room is tight
// does it measure the OS, whose root file system image rootFS then has to provide.
func CheckRoom(ctx context.Context, h *host.Host, rootFS func(context.Context) (string, error)) error {
	var blockSize, blocks, freeBlocks int64
	if err := h.Scan(ctx, []string{"stat", "--file-system", "--format=%S %b %a", stateDir}, &blockSize, &blocks, &freeBlocks); err != nil {
		return err
	}
	leftovers, err := diskUsage(ctx, h, halfBuilt...)
	free := blockSize*freeBlocks + leftovers
	if err != nil || free >= mostNeeded {
		return err
	}
	image, err := rootFS(ctx)
	if err != nil {
		return err
	}
	size, err := unpackedSize(ctx, h, image)
	needed := min(mostNeeded, copiesAtOnce*size*(100+overheadPercent)/100)
	if err != nil || free >= needed {
		return err
	}
	remedy, err := roomRemedy(ctx, h, needed-free)
	if err != nil {
		return err
	}
	return step.Finding{Remedy: remedy, Message: fmt.Sprintf(
		"partition %s has %s free of %s, and writing the new OS takes %s; with less, elemental reports success and leaves a corrupt OS",
		stateLabel, gibibytes(free), gibibytes(blockSize*blocks), gibibytes(needed))}
}

func unpackedSize(ctx context.Context, h *host.Host, rootFS string) (int64, error) {
	point := path.Join(path.Dir(rootFS), "measured")
	release, err := mountImage(ctx, h, rootFS, point)
	if err != nil {
		return 0, err
	}
	defer release()
	return diskUsage(ctx, h, point)
}

// diskUsage counts a file once for each of its names, as elemental's copy does.
func diskUsage(ctx context.Context, h *host.Host, names ...string) (total int64, _ error) {
	names, err := existing(h, names...)
	for _, name := range names {
		var bytes int64
		if err := h.Scan(ctx, []string{"du", "--summarize", "--count-links", "--block-size=1", name}, &bytes); err != nil {
			return 0, err
		}
		total += bytes
	}
	return total, err
}

// roomRemedy offers the fallback image only if that is enough, and not the image that the host runs.
func roomRemedy(ctx context.Context, h *host.Host, lacking int64) (string, error) {
	onFallback, err := h.Stat(fallbackFlag)
	if err != nil {
		return "", err
	}
	fallback, err := diskUsage(ctx, h, passiveImage)
	if onFallback != nil || fallback < lacking {
		return fmt.Sprintf("free %s in %s on the node, of files that are not Harvester's; if there are none, "+
			"remove the node from the cluster and install it again, which gives it 15 GiB there", gibibytes(lacking), stateDir), err
	}
	return fmt.Sprintf("delete the fallback OS image, which the upgrade replaces with the running one, as root on the node: "+
		"mount -o remount,rw %[1]s && rm %[2]s && mount -o remount,ro %[1]s", stateDir, passiveImage), nil
}

func gibibytes(bytes int64) string { return fmt.Sprintf("%.2f GiB", float64(bytes)/(1<<30)) }

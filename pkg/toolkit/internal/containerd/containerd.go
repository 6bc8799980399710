// Package containerd manages the images of a host's container runtime through the host's ctr.
package containerd

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

// Where RKE2 keeps its runtime.
const (
	Socket = "/run/k3s/containerd/containerd.sock"
	BinDir = "/var/lib/rancher/rke2/bin"
)

const (
	pinnedLabel = "io.cri-containerd.pinned=pinned"
	// importLimit allows for many gigabytes on a spinning disk.
	importLimit = 2 * time.Hour
)

// Runtime is the runtime of one host, as Kubernetes sees it.
type Runtime struct{ Host *host.Host }

// Image is one name of an image. The names of the same image have the same digest.
type Image struct {
	Name, Digest string
	Pinned       bool
}

func ctr(args ...string) []string {
	return append([]string{BinDir + "/ctr", "--address", Socket, "--namespace", "k8s.io"}, args...)
}

// Names lists the names of all images.
func (r Runtime) Names(ctx context.Context) ([]string, error) {
	output, err := r.Host.Output(ctx, ctr("images", "ls", "-q")...)
	return strings.Fields(output), err
}

// Import loads a `docker save` tar. Layers are unpacked only when a container needs them.
func (r Runtime) Import(ctx context.Context, archive io.Reader) error {
	_, err := r.Host.Exec(ctx, host.Command{
		Args: ctr("images", "import", "--no-unpack", "-"), Stdin: archive, Limit: importLimit,
		// ctr copies every megabyte on a heap of a few, so by default it collects garbage all the time.
		Env: []string{"GOGC=800"},
	})
	return err
}

// Images describes all images.
func (r Runtime) Images(ctx context.Context) ([]Image, error) {
	rows, err := r.table(ctx, []string{"REF", "TYPE", "DIGEST"}, "images", "ls")
	images := make([]Image, len(rows))
	for i, row := range rows {
		labels := strings.Split(strings.Join(row[3:], ","), ",")
		images[i] = Image{Name: row[0], Digest: row[2], Pinned: slices.Contains(labels, pinnedLabel)}
	}
	return images, err
}

// InUse lists the image of every container, running or not.
func (r Runtime) InUse(ctx context.Context) ([]string, error) {
	rows, err := r.table(ctx, []string{"CONTAINER", "IMAGE"}, "containers", "ls")
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row[1]
	}
	return names, err
}

// Remove takes names away, and no others. An image's content goes with its last name.
func (r Runtime) Remove(ctx context.Context, names ...string) error {
	return r.Host.Run(ctx, ctr(append([]string{"images", "rm"}, names...)...)...)
}

func (r Runtime) table(ctx context.Context, firstColumns []string, args ...string) ([][]string, error) {
	output, err := r.Host.Output(ctx, ctr(args...)...)
	if err != nil {
		return nil, err
	}
	rows, err := parseTable(output, firstColumns)
	if err != nil {
		return nil, &host.CommandError{Args: ctr(args...), Err: err}
	}
	return rows, nil
}

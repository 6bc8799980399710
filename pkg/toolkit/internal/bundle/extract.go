package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
)

// maxLinks is the longest chain of links that is followed.
const maxLinks = 8

// Extraction says which files to take from an image.
type Extraction struct {
	// Image is matched whatever its registry.
	Image string
	// Wanted is asked about clean absolute paths, such as /usr/local/bin/elemental.
	Wanted func(path string) bool
	// Dir receives each file under its path in the image. A link becomes a copy of its target.
	Dir string

	// linkTargets are files that an earlier pass found behind wanted links.
	linkTargets []string
}

// unseenTargetsError means that wanted links lead to files which the pass did not keep.
type unseenTargetsError struct{ targets []string }

func (e *unseenTargetsError) Error() string {
	return fmt.Sprintf("links lead to %v, which needs another pass over the archive", e.targets)
}

// ExtractFromImage takes files from the image, out of whichever archive of the group lists it.
// See Extraction for the arguments. It is no error if the image has none of the wanted files.
func (c *Client) ExtractFromImage(ctx context.Context, group Group, image string, wanted func(path string) bool, destDir string) error {
	archive, err := c.archiveWith(ctx, group, image)
	if err != nil {
		return err
	}
	extraction := Extraction{Image: image, Wanted: wanted, Dir: destDir}
	for range maxLinks {
		err = c.Read(ctx, archive, func(compressed io.Reader) error {
			return Decompress(archive, compressed, extraction.From)
		})
		var unseen *unseenTargetsError
		if !errors.As(err, &unseen) {
			return err
		}
		extraction.linkTargets = append(extraction.linkTargets, unseen.targets...)
	}
	return unusable("image %s has a chain of more than %d links", image, maxLinks)
}

func (c *Client) archiveWith(ctx context.Context, group Group, image string) (string, error) {
	metadata, err := c.Metadata(ctx)
	if err != nil {
		return "", err
	}
	for _, entry := range metadata.Images[group] {
		images, err := c.ImageList(ctx, entry.List)
		if err != nil {
			return "", err
		}
		if imageref.Lists(images, image) {
			return entry.Archive, nil
		}
	}
	return "", unusable("none of its %s archives lists image %s", group, image)
}

func (e Extraction) keeps(name string) bool {
	return e.Wanted(name) || slices.Contains(e.linkTargets, name)
}

// From does the extraction in one pass over a `docker save` tar. It may stop before the end.
func (e Extraction) From(archive io.Reader) error {
	if err := os.MkdirAll(e.Dir, 0o755); err != nil {
		return err
	}
	spool, err := os.MkdirTemp(e.Dir, ".spool-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(spool)

	layers, err := scanArchive(archive, e.Image, &layerScanner{keeps: e.keeps, spool: spool})
	if err != nil {
		return err
	}
	files, err := e.follow(flatten(layers))
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := place(files[name], filepath.Join(e.Dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// follow returns the content behind each wanted name. Links that lead nowhere are left out.
func (e Extraction) follow(tree map[string]layerFile) (map[string]layerFile, error) {
	files := map[string]layerFile{}
	var unseen []string
	for name, file := range tree {
		if !e.Wanted(name) {
			continue
		}
		for hops := 0; file.link != "" && hops < maxLinks; hops++ {
			if !e.keeps(file.link) {
				unseen = append(unseen, file.link)
			}
			file = tree[file.link]
		}
		if file.spooled != "" {
			files[name] = file
		}
	}
	if len(unseen) > 0 {
		return nil, &unseenTargetsError{targets: unseen}
	}
	return files, nil
}

func place(file layerFile, dest string) error {
	if err := os.MkdirAll(filepath.Dir(dest), 0o755); err != nil {
		return err
	}
	content, err := os.Open(file.spooled)
	if err != nil {
		return err
	}
	defer content.Close()
	pending, err := renameio.NewPendingFile(dest, renameio.WithTempDir(filepath.Dir(file.spooled)), renameio.WithStaticPermissions(file.mode|0o600))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // the spool folder is removed anyway
	if _, err := io.Copy(pending, content); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

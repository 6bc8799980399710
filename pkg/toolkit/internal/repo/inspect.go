package repo

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
	"github.com/harvester/upgrade-manager/pkg/internal/release/isofile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
)

// contents is an ISO that can be used.
type contents struct {
	*isofile.ISO
	disk     *os.File
	etag     string
	metadata *bundle.Metadata
	// images are those in the lists of all archives.
	images []string
	// toolkit is the one among them that the manager can run, if any.
	toolkit string
}

// inspect leaves for last the check that reads the whole ISO.
func inspect(ctx context.Context, disk *os.File, options Options) (*contents, error) {
	size, err := disk.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if size < options.Size {
		return nil, fmt.Errorf("it is truncated: it has %d of %d bytes", size, options.Size)
	}
	if options.Size > 0 {
		size = options.Size
	}
	opened, err := isofile.Open(disk, size)
	if err != nil {
		return nil, err
	}
	iso := &contents{ISO: opened, disk: disk, etag: fmt.Sprintf(`"%.12x"`, sha256.Sum256(opened.Head))}
	if err := iso.readBundle(ctx); err != nil {
		return nil, err
	}
	return iso, verifyChecksum(ctx, io.NewSectionReader(disk, 0, size), options.Checksum)
}

func (c *contents) readBundle(ctx context.Context) error {
	content, err := c.ReadSmall(bundle.MetadataFile)
	if err != nil {
		return err
	}
	if c.metadata, err = bundle.ParseMetadata(content); err != nil {
		return err
	}
	if c.isNetInstall() {
		return errors.New("it is the net-install ISO, which lacks the container images: use the full ISO")
	}
	if missing := c.missingFiles(); len(missing) > 0 {
		return fmt.Errorf("it lacks %s", strings.Join(missing, ", "))
	}
	return c.readImageLists(ctx)
}

func (c *contents) isNetInstall() bool {
	archives := func(group bundle.Group) (present int) {
		for _, entry := range c.metadata.Images[group] {
			if c.Has(entry.Archive) {
				present++
			}
		}
		return present
	}
	return !c.Index.HasFilesIn(bundle.ReleaseListsDir) && archives(bundle.Common) <= 1 &&
		(c.Index.Joliet || archives(bundle.RKE2) == 0)
}

func (c *contents) missingFiles() []string {
	var missing []string
	if !c.Has(bundle.RootFSFile) {
		missing = append(missing, bundle.RootFSFile)
	}
	for _, group := range bundle.Groups {
		if len(c.metadata.Images[group]) == 0 {
			missing = append(missing, fmt.Sprintf("images.%s in %s", group, bundle.MetadataFile))
		}
		for _, entry := range c.metadata.Images[group] {
			if _, found := c.Index.Find(entry.List); !found {
				missing = append(missing, entry.List)
			}
			if !c.Has(entry.Archive) {
				missing = append(missing, entry.Archive)
			}
		}
	}
	return missing
}

func (c *contents) readImageLists(ctx context.Context) error {
	listed := map[bundle.Group][]string{}
	for _, group := range bundle.Groups {
		for _, entry := range c.metadata.Images[group] {
			images, err := c.readImageList(entry.List)
			if err != nil {
				return err
			}
			listed[group] = append(listed[group], images...)
			if err := c.findToolkit(ctx, entry.Archive, images); err != nil {
				return err
			}
		}
		c.images = append(c.images, listed[group]...)
	}
	if c.toolkit != "" {
		// What the ISO's own toolkit needs from it is not ours to know.
		return nil
	}
	if image := imageref.Parse(bundle.UpgradeImage(c.Release.Harvester)).String(); !imageref.Lists(listed[bundle.Common], image) {
		return fmt.Errorf("it lacks image %s, which has elemental and the add-ons", image)
	}
	if image := imageref.Parse(bundle.InstallerImage(c.Release.Rancher)).String(); !imageref.Lists(listed[bundle.Agent], image) {
		return fmt.Errorf("it lacks image %s, which has Rancher's chart", image)
	}
	return nil
}

// findToolkit reads an archive only if it lists an image with the toolkit's name.
func (c *contents) findToolkit(ctx context.Context, archive string, images []string) error {
	file, _ := c.Index.Find(archive)
	for _, image := range images {
		if c.toolkit != "" || imageref.Parse(image).Name() != bundle.ToolkitName {
			continue
		}
		err := bundle.Decompress(archive, stoppable{ctx, file.Open(c.disk)}, func(content io.Reader) error {
			ours, err := bundle.IsToolkit(content, image)
			if ours {
				c.toolkit = image
			} else if err == nil {
				logrus.Infof("Image %s is not a toolkit that the manager can run", image)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stoppable ends a read of gigabytes with its context.
type stoppable struct {
	ctx    context.Context
	reader io.Reader
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.reader.Read(p)
}

func (c *contents) readImageList(name string) ([]string, error) {
	content, err := c.ReadSmall(name)
	return release.ParseImageList(content), err
}

func verifyChecksum(ctx context.Context, iso io.Reader, expected string) error {
	if expected = strings.ToLower(strings.TrimSpace(expected)); expected == "" {
		return nil
	}
	digest := sha512.New()
	if _, err := io.CopyBuffer(digest, stoppable{ctx, iso}, make([]byte, 1<<20)); err != nil {
		return err
	}
	if actual := hex.EncodeToString(digest.Sum(nil)); actual != expected {
		return fmt.Errorf("its SHA-512 checksum does not match: expected %s, actual %s", expected, actual)
	}
	return nil
}

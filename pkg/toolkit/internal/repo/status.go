package repo

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
)

func (c *contents) status(source string) (release.RepoStatus, error) {
	status := release.RepoStatus{
		Release:       c.Release.Metadata(),
		Architecture:  c.architecture(),
		ToolkitImage:  c.toolkit,
		EmbedsManager: c.Release.EmbedsManager(),
		Lines:         profile.Lines(),
	}
	if transition, found := profile.ForTarget(c.Release.Harvester); found {
		status.Profile, status.Development = transition.Line(), transition.Development
	}
	var err error
	if status.StaleImages, err = c.staleImages(source); isUnreadable(err) {
		return status, err
	} else if err != nil {
		status.CleanupSkipped = err.Error()
	}
	return status, nil
}

// isUnreadable tells a fault of the volume from one of the ISO on it.
func isUnreadable(err error) bool {
	var fault *fs.PathError
	return errors.As(err, &fault)
}

var rke2Architecture = regexp.MustCompile(`\.linux-([a-z0-9]+)`)

func (c *contents) architecture() string {
	for _, entry := range c.metadata.Images[bundle.RKE2] {
		if match := rke2Architecture.FindStringSubmatch(path.Base(entry.Archive)); match != nil {
			return match[1]
		}
	}
	return c.BootArchitecture()
}

func (c *contents) staleImages(source string) ([]string, error) {
	if source == "" || source == ".." || strings.Contains(source, "/") {
		return nil, fmt.Errorf("%q is not a source version", source)
	}
	if _, released := release.ParseVersion(source); released && !strings.HasPrefix(source, "v") {
		source = "v" + source
	}
	earlier, err := c.readReleaseList(source)
	if err != nil {
		return nil, err
	}
	current, err := c.readReleaseList(bundle.CurrentRelease)
	if err != nil {
		return nil, err
	}
	// Whatever the upgrade has just imported is current, even if the release's list forgets it.
	return bundle.Stale(earlier, slices.Concat(current, c.images)), nil
}

func (c *contents) readReleaseList(version string) ([]string, error) {
	name := bundle.ReleaseList(version)
	if _, found := c.Index.Find(name); !found {
		return nil, fmt.Errorf("the ISO has no image list %s", name)
	}
	images, err := c.readImageList(name)
	if err == nil && len(images) == 0 {
		return nil, fmt.Errorf("the ISO's image list %s is empty", name)
	}
	return images, err
}

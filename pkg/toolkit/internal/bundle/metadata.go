package bundle

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// Files of an ISO.
const (
	MetadataFile = "bundle/metadata.yaml"
	RootFSFile   = "rootfs.squashfs"
)

// Group is a set of archives with one purpose.
type Group string

// The groups of an ISO.
const (
	// Common has the images of Rancher, Harvester and the add-ons.
	Common Group = "common"
	// RKE2 has the images that RKE2 loads when it starts.
	RKE2 Group = "rke2"
	// Agent has the installers that rancher-system-agent runs.
	Agent Group = "agent"
)

// Groups are all the groups that an upgrade uses.
var Groups = []Group{Common, RKE2, Agent}

// Entry is an archive and the list of its images, as paths from the ISO's root.
type Entry struct {
	List    string `yaml:"list"`
	Archive string `yaml:"archive"`
}

// Metadata is the content of MetadataFile.
type Metadata struct {
	Images map[Group][]Entry
}

// ParseMetadata reads MetadataFile, and refuses paths that leave the bundle folder.
func ParseMetadata(content []byte) (*Metadata, error) {
	if len(content) > release.MaxMetadataSize {
		return nil, fmt.Errorf("%s is larger than %d bytes", MetadataFile, release.MaxMetadataSize)
	}
	var document struct {
		Images struct{ Common, RKE2, Agent []Entry }
	}
	if err := yamlv3.Unmarshal(content, &document); err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", MetadataFile, err)
	}
	images := document.Images
	metadata := &Metadata{Images: map[Group][]Entry{Common: images.Common, RKE2: images.RKE2, Agent: images.Agent}}
	for _, group := range Groups {
		for i := range metadata.Images[group] {
			entry := &metadata.Images[group][i]
			for _, name := range []*string{&entry.List, &entry.Archive} {
				inside, ok := insideBundle(*name)
				if !ok {
					return nil, fmt.Errorf("%s: %q in images.%s is not a file inside the bundle folder", MetadataFile, *name, group)
				}
				*name = inside
			}
		}
	}
	return metadata, nil
}

func insideBundle(name string) (string, bool) {
	if slices.Contains(strings.Split(name, "/"), "..") || strings.ContainsFunc(name, unicode.IsControl) {
		return "", false
	}
	root := path.Dir(MetadataFile)
	inside := path.Join(root, strings.TrimSpace(name))
	return inside, strings.HasPrefix(inside, root+"/") && fs.ValidPath(inside)
}

// Package imageref reads the names of container images.
package imageref

import (
	"path"
	"regexp"
	"strings"
)

var (
	repositoryForm = regexp.MustCompile(`^((\[[0-9a-f:]+\]|[a-z0-9.-]+)(:\d+)?/)?[a-z0-9]+([._/-]+[a-z0-9]+)*$`)
	tagForm        = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
)

// IsRepository reports whether the text is a valid name with neither a tag nor a digest.
func IsRepository(text string) bool { return repositoryForm.MatchString(text) }

// IsTag reports whether the text is a valid tag.
func IsTag(text string) bool { return tagForm.MatchString(text) }

// Reference is an image's name, with the parts that a short name leaves out filled in.
type Reference struct {
	Registry, Repository, Tag, Digest string
}

// Split cuts a name, as it is written, before its tag or digest. A registry's port is neither.
// The version keeps its colon or its @, and is empty if there is none.
func Split(name string) (repository, version string) {
	last := strings.LastIndex(name, "/") + 1
	if cut := strings.IndexAny(name[last:], ":@"); cut >= 0 {
		return name[:last+cut], name[last+cut:]
	}
	return name, ""
}

// Parse completes a name as container runtimes do.
func Parse(name string) Reference {
	const dockerHub = "docker.io"
	ref := Reference{Registry: dockerHub}
	name, version := Split(name)
	ref.Tag, ref.Digest, _ = strings.Cut(strings.TrimPrefix(version, ":"), "@")
	if first, rest, found := strings.Cut(name, "/"); found && (strings.ContainsAny(first, ".:") || first == "localhost") {
		name = rest
		if first != "index."+dockerHub {
			ref.Registry = first
		}
	}
	ref.Repository = name
	if ref.Registry == dockerHub && !strings.Contains(ref.Repository, "/") {
		ref.Repository = "library/" + ref.Repository
	}
	if ref.Tag == "" && ref.Digest == "" {
		ref.Tag = "latest"
	}
	return ref
}

// String is the fully qualified name.
func (r Reference) String() string {
	name := r.Registry + "/" + r.Repository
	if r.Tag != "" {
		name += ":" + r.Tag
	}
	if r.Digest != "" {
		name += "@" + r.Digest
	}
	return name
}

// Name is the last element of the repository.
func (r Reference) Name() string { return path.Base(r.Repository) }

// withoutRegistry is the same for an image and its mirrors.
func (r Reference) withoutRegistry() Reference {
	r.Registry = ""
	return r
}

// Lists reports whether the image is among the names, from whichever registry.
func Lists(names []string, image string) bool {
	wanted := Parse(image).withoutRegistry()
	for _, name := range names {
		if Parse(name).withoutRegistry() == wanted {
			return true
		}
	}
	return false
}

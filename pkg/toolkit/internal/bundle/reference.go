package bundle

import (
	"path"
	"strings"
)

// Reference is an image's name, with the parts that a short name leaves out filled in.
type Reference struct {
	Registry, Repository, Tag, Digest string
}

// ParseReference completes a name as container runtimes do.
func ParseReference(name string) Reference {
	const dockerHub = "docker.io"
	ref := Reference{Registry: dockerHub}
	name, ref.Digest, _ = strings.Cut(name, "@")
	if first, rest, found := strings.Cut(name, "/"); found && (strings.ContainsAny(first, ".:") || first == "localhost") {
		name = rest
		if first != "index."+dockerHub {
			ref.Registry = first
		}
	}
	ref.Repository, ref.Tag, _ = strings.Cut(name, ":")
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

// Unhosted is the reference without its registry, which is the same for an image and its mirrors.
func (r Reference) Unhosted() Reference {
	r.Registry = ""
	return r
}

// Lists reports whether the image is among the names, from whichever registry.
func Lists(names []string, image string) bool {
	wanted := ParseReference(image).Unhosted()
	for _, name := range names {
		if ParseReference(name).Unhosted() == wanted {
			return true
		}
	}
	return false
}

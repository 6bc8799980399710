package bundle

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
)

const (
	manifestName    = "/manifest.json"
	maxManifestSize = 16 << 20
)

// savedImage is an entry of manifest.json, which the legacy and the OCI form of `docker save` share.
type savedImage struct {
	RepoTags []string
	Layers   []string
}

// archiveScan is one pass over a `docker save` tar. The manifest usually comes last, so until it
// is seen every member that reads as a layer is searched, and only its wanted files are kept.
type archiveScan struct {
	// layers and aliases are by member name. The legacy form stores a repeated layer as a link.
	layers  map[string]*layer
	aliases map[string]string
	// order names the image's layers, lowest first, once the manifest has been read.
	order []string
}

// scanArchive returns the layers of one image, lowest first.
func scanArchive(archive io.Reader, image string, scanner *layerScanner) ([]*layer, error) {
	scan := archiveScan{layers: map[string]*layer{}, aliases: map[string]string{}}
	members := tar.NewReader(archive)
	for scan.order == nil || slices.Contains(scan.imageLayers(), nil) {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil, unusable("the archive of image %s lacks its manifest or a layer", image)
		}
		if err != nil {
			return nil, unusable("the archive of image %s is damaged: %w", image, err)
		}
		if err := scanner.count(); err != nil {
			return nil, err
		}
		switch name := rooted(header.Name); {
		case linkTarget(header) != "":
			scan.aliases[name] = linkTarget(header)
		case header.Typeflag != tar.TypeReg:
		case name == manifestName:
			scan.order, err = readLayerOrder(members, image)
		default:
			scan.layers[name], err = scanner.scan(members)
		}
		if err != nil {
			return nil, err
		}
	}
	layers := scan.imageLayers()
	for i, layer := range layers {
		if layer.damage != nil {
			return nil, unusable("layer %s of image %s is damaged: %w", scan.order[i], image, layer.damage)
		}
	}
	return layers, nil
}

// imageLayers has nil for each layer that has not come by yet.
func (s *archiveScan) imageLayers() []*layer {
	layers := make([]*layer, len(s.order))
	for i, name := range s.order {
		name = rooted(name)
		for hops := 0; s.aliases[name] != "" && hops < maxLinks; hops++ {
			name = s.aliases[name]
		}
		layers[i] = s.layers[name]
	}
	return layers
}

func readLayerOrder(manifest io.Reader, image string) ([]string, error) {
	var images []savedImage
	if err := json.NewDecoder(io.LimitReader(manifest, maxManifestSize)).Decode(&images); err != nil {
		return nil, unusable("the archive of image %s has no valid manifest: %w", image, err)
	}
	for _, saved := range images {
		if imageref.Lists(saved.RepoTags, image) {
			return append([]string{}, saved.Layers...), nil
		}
	}
	return nil, unusable("image %s is listed but is not in its archive", image)
}

// rooted makes any name from an archive a clean absolute path, so that it cannot climb out.
func rooted(name string) string { return path.Clean("/" + name) }

// linkTarget returns the rooted path that a link leads to, and nothing for other members.
func linkTarget(header *tar.Header) string {
	switch {
	case header.Typeflag == tar.TypeSymlink && !path.IsAbs(header.Linkname):
		return path.Join(path.Dir(rooted(header.Name)), header.Linkname)
	case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
		return rooted(header.Linkname)
	default:
		return ""
	}
}

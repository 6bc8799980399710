package bundle

import (
	"io"
	"os"
)

// ToolkitName is the last element of the toolkit image's repository.
const ToolkitName = "harvester-upgrade-toolkit"

// ToolkitMark is a file that only this project's image has. Upstream's image has the same name and
// other subcommands, and ours lacks the file in the releases that cannot inspect a host.
const ToolkitMark = "/usr/share/harvester-upgrade-manager/toolkit"

// IsToolkit reports whether an image in a `docker save` tar is one that the manager can run.
func IsToolkit(archive io.Reader, image string) (bool, error) {
	spool, err := os.MkdirTemp("", "toolkit")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(spool)
	layers, err := scanArchive(archive, image, &layerScanner{keeps: func(name string) bool { return name == ToolkitMark }, spool: spool})
	return flatten(layers)[ToolkitMark].spooled != "", err
}

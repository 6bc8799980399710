// Package version holds the build's version, which scripts/build sets through the linker.
package version

var (
	// Version is the release tag, or the commit of an untagged build.
	Version = "dev"
	// GitCommit is the commit that was built.
	GitCommit = "unknown"
)

// String is what --version prints.
func String() string {
	return Version + " (" + GitCommit + ")"
}

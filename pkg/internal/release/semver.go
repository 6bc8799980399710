package release

import (
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

var numberedCandidate = regexp.MustCompile(`^(\d+\.\d+\.\d+-rc)(\d+)`)

// ParseVersion reads a version, with or without its v, for comparing. Anything but X.Y.Z with an
// optional prerelease and build is a development build, and returns false. Release candidates are
// respelled so that they order by number: rc10 comes after rc9.
func ParseVersion(text string) (*semver.Version, bool) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "v") || strings.HasPrefix(text, "V") {
		text = text[1:]
	}
	plain, err := semver.StrictNewVersion(text)
	if err != nil {
		return nil, false
	}
	if numbered, err := semver.StrictNewVersion(numberedCandidate.ReplaceAllString(text, "$1.$2")); err == nil {
		return numbered, true
	}
	return plain, true
}

// OldestSource is the first release that can be upgraded.
const OldestSource = "v1.7.1"

// TooOld reports whether a version is from before OldestSource and its release candidates.
// A development build is not.
func TooOld(text string) bool {
	version, released := ParseVersion(text)
	return released && version.LessThan(semver.MustParse(OldestSource+"-0"))
}

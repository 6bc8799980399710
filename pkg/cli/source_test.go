package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testiso"
)

// library is ISOs by name, as files and on a web server.
type library struct {
	files map[string]string
	url   string
}

// library also has the cluster run v1.7.1.
func (b bench) library() library {
	require.NoError(b, controlplane.Apply(b.Context(), b.plane.Config(),
		[]byte(`{apiVersion: harvesterhci.io/v1beta1, kind: Setting, metadata: {name: server-version}, value: v1.7.1}`)))
	for _, node := range []string{"node-1", "node-2", "node-3"} {
		_, err := kube.Nodes.In(b.client, "").MergePatch(b.Context(), node,
			json.RawMessage(`{"status": {"nodeInfo": {"kubeletVersion": "v1.34.3+rke2r3", "osImage": "Harvester v1.7.1", "architecture": "amd64"}}}`), "status")
		require.NoError(b, err)
	}
	l := library{files: map[string]string{}}
	for version, kubernetes := range map[string]string{
		"v1.6.1": "v1.33.5+rke2r1", "v1.7.1": "v1.34.3+rke2r3", "v1.8.0": "v1.35.2+rke2r1", "v1.9.0": "v1.36.1+rke2r1",
	} {
		l.files[version] = testiso.Files{release.File: testiso.ReleaseFile(version, kubernetes)}.ISO(b)
	}
	l.files["arm"] = testiso.Files{release.File: testiso.ReleaseFile("v1.8.0", "v1.35.2+rke2r1"), "EFI/BOOT/bootaa64.efi": "MZ"}.ISO(b)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if file, found := l.files[filepath.Base(r.URL.Path)]; found {
			http.ServeFile(w, r, file)
		} else {
			http.NotFound(w, r)
		}
	}))
	b.Cleanup(server.Close)
	l.url = server.URL + "/"
	return l
}

func (b bench) addVersion(name, url string) (remove func()) {
	require.NoError(b, controlplane.Apply(b.Context(), b.plane.Config(), fmt.Appendf(nil,
		`{apiVersion: harvesterhci.io/v1beta1, kind: Version, metadata: {name: %s, namespace: harvester-system}, spec: {isoURL: %q, tags: [stable]}}`, name, url)))
	return func() {
		assert.NoError(b, foreign.Versions.In(b.client, contract.HarvesterNamespace).Delete(b.Context(), name, ""))
	}
}

func testReadingTheISO(b bench) {
	l := b.library()
	defer b.addVersion("v1.8.1", l.url+"v1.8.0")()
	defer b.addVersion("v1.9.1", b.mirror)()
	defer b.addVersion("next", l.url+"v1.9.0")()
	for _, c := range []struct {
		code        int
		flags, says string
	}{
		{0, "--iso-url " + l.url + "v1.8.0", "Ready to upgrade."},
		{0, "--iso " + l.files["v1.8.0"], "The ISO holds v1.8.0."},
		{0, "--iso " + l.files["v1.7.1"], "already runs v1.7.1"},
		{0, "--version v1.8.1", "is named v1.8.1, and its ISO holds v1.8.0"},
		{1, "--version next", "skipping a minor version of Kubernetes"},
		{0, "--version next --force", "force overrides this refusal: skipping a minor version"},
		{0, "--version v1.9.1 --force", "force overrides this refusal: going by its name, v1.9.1 skips v1.8"},
		{1, "--iso " + l.files["v1.6.1"], "downgrading is prohibited"},
		{1, "--iso-url " + l.url + "arm --force", "for architecture arm64, and node node-1 is amd64"},
		{1, "--iso-url " + l.url + "v1.8.O", "its server answers 404 Not Found"},
		{1, "--iso cli.go", "text and not an ISO 9660 image"},
		{1, "--iso " + l.files["v1.8.0"] + " --checksum " + strings.Repeat("ab", 64), "does not match --checksum"},
		{0, "--iso-url " + l.url + "v1.8.O --skip-iso-check", "The cluster is ready, but the ISO is not verified."},
		{0, "--version v1.8.0", "is not verified: it cannot be read from this machine: its server answers 503"},
	} {
		for _, command := range []string{"check ", "preview ", "start --dry-run "} {
			b.expect(c.code, c.says, command+c.flags, unchecked...)
		}
	}
	b.expect(1, "no plan was created", "start --name skipping --version next", unchecked...)
	assert.Nil(b, b.get("skipping"))
}

func testVersions(b bench) {
	l := b.library()
	for name, url := range map[string]string{"old": l.url + "v1.6.1", "now": l.url + "v1.7.1", "v1.9.0": l.url + "v1.9.0",
		"v1.11.0": b.mirror, "nightly": b.mirror, "typo": l.url + "typo"} {
		defer b.addVersion(name, url)()
	}
	text := b.expect(0, "create a Version of v1.10 to take first", "versions")
	for _, line := range []string{
		`old +v1.6.1 +verified +Refused\nnow +v1.7.1 +verified +Running\nv1.8.0 +v1.8.0 +not verified +Available\n` +
			`v1.9.0 +v1.9.0 +verified +After v1.8.0\nv1.11.0 +v1.11.0 +not verified +Refused\n`,
		`nightly +- +not verified +Unknown\n`, `typo +- +not verified +Unusable\n`, `old: downgrading is prohibited`, `preview --version v1.8.0\n`,
	} {
		assert.Regexp(b, line, text)
	}
	b.expect(0, `"name": "v1.9.0", "release": "v1.9.0", "verified": false, "state": "Later", "via": [ "v1.8.0" ]`, "versions --skip-iso-check -o json")
	b.start("one")
	b.leaveHalfUpgraded("one")
	assert.NotContains(b, b.expect(0, "to v1.8.0 is unfinished", "versions"), "preview")
}

func testManifests(b bench) {
	manifests := func(says, flags string) string {
		return b.expect(0, says, "start --dry-run -o yaml "+flags, unchecked...)
	}
	signed := b.mirror + "/h.iso?signature=secret"
	text := manifests("Keep the file secret", "--restore-vm --iso-url "+signed)
	assert.Regexp(b, `(?s)^apiVersion: \S+\nkind: Version\n.*\n---\napiVersion: \S+\nkind: UpgradePlan\n`, text)
	assert.NotRegexp(b, "status|generateName|creationTimestamp", text)

	require.NoError(b, controlplane.Apply(b.Context(), b.plane.Config(), []byte(text)))
	plan, err := session{plans: b.plans}.findPlan(b.Context(), nil)
	require.NoError(b, err)
	assert.True(b, *plan.Spec.RestoreVM)
	versions := kube.ClusterVersions.In(b.client, "")
	version, err := versions.Get(b.Context(), plan.Spec.Version)
	require.NoError(b, err)
	assert.Equal(b, signed, version.Spec.ISOURL)
	assert.NotRegexp(b, "secret|kind: Version", manifests("is left out", "--version "+version.Name))
	require.NoError(b, versions.Delete(b.Context(), version.Name, ""))

	defer b.addVersion("tagged", b.mirror)()
	assert.Contains(b, manifests("", "--version tagged"), `apiVersion: harvesterhci.io/v1beta1
kind: Version
metadata:
  name: tagged
  namespace: harvester-system
spec:
  isoURL: `+b.mirror+`
  tags:
  - stable
---
`)
}

package cli

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

func testEmptyValues(b bench) {
	for _, line := range []string{
		"start --iso-url " + b.mirror + "/h.iso --checksum", "start --version v1.8.0 --image", "start --version v1.8.0 --pause",
		"start --version v1.8.0 --window", "start --version v1.8.0 --toolkit-tag", "start --version v1.8.0 --name",
		"check --version", "retry --name", "pause node-1 --plan", "pause node-1", "logs --node", "logs --archive", "abort",
	} {
		for _, empty := range []string{"", " "} {
			b.expect(2, "is empty", line, empty)
		}
	}
	b.expect(0, "will not be verified", "start --dry-run --iso-url "+b.mirror+"/h.iso", unchecked...)

	b.start("a", "--pause", "node-1", "--window", "22:00-04:00")
	b.move("a", v1beta1.PhaseFailed)
	b.expect(0, "--window is empty, so the plan goes without", "retry --name b --pause= --window=")
	assert.Equal(b, &v1beta1.NodeUpgradeOption{}, b.get("b").Spec.NodeUpgradeOption)
}

func testDryRun(b bench) {
	b.start("taken")
	versions, err := namesOf(kube.ClusterVersions, "")(b.Context(), b.client)
	require.NoError(b, err)
	for _, release := range []string{"--version v1.8.0", "--iso-url " + b.mirror + "/dry.iso"} {
		for flags, says := range map[string]string{
			"--window Mon,Tue,Wed,Thu,Fri,Sat,Sun,Mon22:00-04:00": "at most 7",
			"--annotation example.org/a/b=c":                      "metadata.annotations",
			"--name taken":                                        "already exists",
		} {
			b.expect(1, says, "start --dry-run "+release+" "+flags, unchecked...)
		}
		b.expect(0, "nothing was created", "start --dry-run --name new "+release, unchecked...)
	}
	assert.Nil(b, b.get("new"))
	after, err := namesOf(kube.ClusterVersions, "")(b.Context(), b.client)
	require.NoError(b, err)
	assert.Equal(b, versions, after)
}

func testScrubbing(b bench) {
	const (
		address = "https://me:secret@127.0.0.1/h.iso?signature=secret"
		nasty   = "\x1b]0;title\a\u009b2J\u202e\r " + address + " end"
	)
	b.start("one")
	b.leaveHalfUpgraded("one")
	b.editRecord(func(r *record.Record) { r.Version = &v1beta1.VersionSnapshot{ISOURL: address} })
	b.setStatus("one", func(status *v1beta1.UpgradePlanStatus) {
		status.PreviousVersion, status.Version = nasty, &v1beta1.VersionSnapshot{ISOURL: address}
		status.Blockers = []v1beta1.Blocker{{Reason: "Odd", Message: nasty, Remedy: nasty}}
		status.NodeUpgradeStatuses = map[string]v1beta1.NodeUpgradeStatus{"node-1": {Message: "https://me:" + strings.Repeat("secret", 20) + "@h/"}}
	})
	clean := func(line string) {
		var out transcript
		b.execute(&out, &out, strings.Fields(line)...)
		assert.Contains(b, out.String(), "https://127.0.0.1/h.iso", line)
		assert.NotRegexp(b, "secret|[\x1b\a\r\u009b\u202e]", out.String(), line)
	}
	clean("pause node-2 -o yaml")
	b.move("one", v1beta1.PhaseFailed)
	for _, line := range []string{"status", "status --full", "status -o json", "status -o yaml", "status --watch", "history", "history -o json"} {
		clean(line)
	}
	assert.True(b, json.Valid([]byte(b.expect(0, "", "status -o json"))))

	packed, err := gzip.NewReader(strings.NewReader(b.expect(0, "", "logs --archive -")))
	require.NoError(b, err)
	files, err := io.ReadAll(packed)
	require.NoError(b, err)
	assert.Contains(b, string(files), "record.yaml")
	assert.NotContains(b, string(files), "secret")

	// An error that quotes the cluster.
	b.editRecord(func(r *record.Record) { r.Plan.Name = nasty })
	clean("start --iso-url " + b.mirror + "/other.iso")
	clean("check --version v9")
}

func testInvalidConfig(b bench) {
	set := func(value string) (old string) {
		_, err := foreign.Settings.In(b.client, "").Edit(b.Context(), options.ConfigSetting, func(setting *foreign.Setting) error {
			old, setting.Value = setting.Value, value
			return nil
		})
		require.NoError(b, err)
		return old
	}
	defer set(set(`{"nodeUpgradeOption": {"strategy": {"mode": "manual"}}}`))
	b.expect(1, "BLOCKER upgrade-config", "start --version v1.8.0", unchecked...)
}

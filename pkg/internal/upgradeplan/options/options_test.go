package options

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	ours   = "management.harvesterhci.io/"
	legacy = "harvesterhci.io/"
)

func annotated(pairs ...string) *v1beta1.UpgradePlan {
	plan := &v1beta1.UpgradePlan{}
	plan.Annotations = map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		plan.Annotations[pairs[i]] = pairs[i+1]
	}
	return plan
}

func TestSwitchesInBothSpellings(t *testing.T) {
	for _, c := range []struct {
		option          Switch
		current, former string
	}{
		{SkipWebhook, "skip-webhook", "skipWebhook"},
		{AllowDeletion, "allow-deletion", "skipWebhook"},
		{AllowNodeJoin, "allow-node-join", "allow-node-join"},
		{SkipDiskCheck, "skip-garbage-collection-threshold-check", "skipGarbageCollectionThresholdCheck"},
		{SkipDetachedReplicas, "skip-single-replica-detached-vol", "skipSingleReplicaDetachedVol"},
	} {
		for _, key := range []string{ours + c.current, legacy + c.former} {
			for value, want := range map[string]bool{"true": true, " TRUE\n": true, "tRuE": true, "1": true, "False ": false, "0": false, " ": false} {
				assert.Equal(t, want, c.option.On(annotated(key, value)), "%s=%q", key, value)
				assert.Empty(t, Problems(annotated(key, value)), "%s=%q", key, value)
			}
		}
		assert.False(t, c.option.On(annotated(ours+c.current, "false", legacy+c.former, "true")), "the current spelling wins")
		assert.False(t, c.option.On(annotated(ours+c.current, "yes")))
		assert.ErrorContains(t, errors.Join(Problems(annotated(ours+c.current, "yes"))...), ours+c.current+` is "yes"`)
	}
	assert.True(t, SkipDetachedReplicas.On(annotated(legacy+"skipSingleReplicaDetachedVol", "please")))
	assert.Len(t, Problems(annotated(legacy+"skipWebhook", "ture")), 1)
}

func TestForce(t *testing.T) {
	assert.False(t, Force(annotated()))
	assert.True(t, Force(annotated(legacy+"skip-version-check", "True")))
	assert.True(t, Force(&v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{Force: true}}))
}

func TestCertificateDays(t *testing.T) {
	for value, want := range map[string]int{"": 7, " 3 ": 3, "0": 0, "-1": 0, "1.5": 0, "7d": 0, "99999999999": 0} {
		days, err := CertificateDays(annotated(legacy+"minCertsExpirationInDay", value))
		if want == 0 {
			assert.ErrorContains(t, err, "whole number of days", value)
		} else if assert.NoError(t, err, value) {
			assert.Equal(t, want, days)
		}
	}
}

func TestPausedNodes(t *testing.T) {
	for pauseMap, want := range map[string][]string{
		``: {"a"},
		`{"B": " Pause", "c": "unpause", "a": "unpause"}`: {"a", "b"},
		`{"b": "hold"}`: nil,
		`b`:             nil,
	} {
		plan := annotated(legacy+"node-upgrade-pause-map", pauseMap)
		plan.Spec.NodeUpgradeOption = &v1beta1.NodeUpgradeOption{PauseNodes: []string{"a"}}
		paused, err := PausedNodes(plan)
		if want == nil {
			assert.ErrorContains(t, err, "node-upgrade-pause-map")
			assert.True(t, paused.Has("a"))
		} else if assert.NoError(t, err) {
			assert.Equal(t, want, sets.List(paused))
		}
	}
}

func TestToolkitImage(t *testing.T) {
	for repository, valid := range map[string]bool{
		" Mirror.example:5000/rancher/toolkit ": true, "toolkit": true, "[::1]:5000/a_b/c-d": true,
		"rancher/toolkit:v1": false, "toolkit:5000": false, "a@sha256:00": false, "a b": false, "https://mirror.example/a": false,
	} {
		plan := annotated(ours+"upgrade-toolkit-image", repository)
		assert.Equal(t, valid, len(Problems(plan)) == 0, repository)
		assert.Equal(t, strings.ToLower(strings.TrimSpace(repository)), ToolkitRepository(plan))
	}
	for tag, valid := range map[string]bool{"main-head": true, "v1.8.0": true, "a/b:c": false, "v1 ": false} {
		assert.Equal(t, valid, len(Problems(&v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{Upgrade: tag}})) == 0, tag)
	}
}

func TestImageName(t *testing.T) {
	name := func(image string) (string, error) {
		return ImageName(&v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{Image: image}})
	}
	for _, image := range []string{"iso", " ISO ", "harvester-system/iso"} {
		got, err := name(image)
		require.NoError(t, err)
		assert.Equal(t, "iso", got)
	}
	for image, cause := range map[string]string{"default/iso": "without namespace prefix", " ": "not a valid name", "a b": "not a valid name"} {
		_, err := name(image)
		assert.ErrorContains(t, err, cause)
	}
}

func TestChecksum(t *testing.T) {
	sum := strings.Repeat("0a", 64)
	for text, want := range map[string]string{
		"": "", " \n": "", sum: sum, " " + strings.ToUpper(sum) + "\r\n": sum, "SHA512:" + sum: sum, sum + "  harvester.iso\n": sum,
	} {
		got, err := Checksum(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for text, cause := range map[string]string{
		sum[:64]: "has 64 characters", "g" + sum[1:]: "not hexadecimal", "sha512:": "one line", sum + " a\n" + sum + " b": "one line",
	} {
		_, err := Checksum(text)
		assert.ErrorContains(t, err, cause)
	}
}

func TestApplyDefaults(t *testing.T) {
	const stock = `{"imagePreloadOption":{"strategy":{"type":"sequential"}},"nodeUpgradeOption":{"strategy":{"mode":"auto"}},"restoreVM":false,"logReadyTimeout":"5"}`
	preload := func(strategy, rest string) string {
		return `{"imagePreloadOption":{"strategy":{` + strategy + `}}` + rest + `}`
	}
	manual := func(nodes string) string {
		return preload(`"type":"skip"`, `,"restoreVM":true,"nodeUpgradeOption":{"strategy":{"mode":"Manual","pauseNodes":[`+nodes+`]}}`)
	}
	for name, c := range map[string]struct{ value, spec, want, problem string }{
		"the stock default leaves preload parallel": {want: `{}`},
		"the same text as a value is obeyed":        {value: stock, want: `{imagePreloadOption: {concurrency: 1}}`},
		"parallel, as typed":                        {value: "\ufeff" + preload(`"type":" Parallel ","concurrency":3`, "") + "\r\n", want: `{imagePreloadOption: {concurrency: 3}}`},
		"an empty option takes the default":         {value: stock, spec: `{imagePreloadOption: {}}`, want: `{imagePreloadOption: {concurrency: 1}}`},
		"manual pauses all": {value: manual(""),
			want: `{imagePreloadOption: {concurrency: -1}, restoreVM: true, nodeUpgradeOption: {pauseNodes: [a, b]}}`},
		"manual pauses those that exist": {value: manual(`"gone","B","b"`),
			want: `{imagePreloadOption: {concurrency: -1}, restoreVM: true, nodeUpgradeOption: {pauseNodes: [b]}}`},
		"the spec wins": {value: manual(""), spec: `{imagePreloadOption: {concurrency: 0}, restoreVM: false, nodeUpgradeOption: {}}`,
			want: `{imagePreloadOption: {concurrency: 0}, restoreVM: false, nodeUpgradeOption: {}}`},
		"not JSON":     {value: `restoreVM: true`, problem: "not JSON"},
		"no type":      {value: `{"restoreVM":true}`, problem: "strategy.type"},
		"negative":     {value: preload(`"type":"parallel","concurrency":-1`, ""), problem: "must not be negative"},
		"quoted":       {value: preload(`"type":"skip"`, `,"restoreVM":"true"`), problem: "restoreVM cannot be a JSON string"},
		"unknown mode": {value: preload(`"type":"skip"`, `,"restoreVM":true,"nodeUpgradeOption":{"strategy":{"mode":"slow"}}`), problem: `mode is "slow"`},
	} {
		t.Run(name, func(t *testing.T) {
			var spec, want v1beta1.UpgradePlanSpec
			require.NoError(t, yaml.UnmarshalStrict([]byte(c.spec), &spec))
			require.NoError(t, yaml.UnmarshalStrict([]byte(c.want), &want))
			err := ApplyDefaults(&spec, &foreign.Setting{Value: c.value, Default: stock}, []string{"b", "a"})
			if c.problem == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.problem)
			}
			assert.Equal(t, want, spec)
		})
	}
	assert.NoError(t, ApplyDefaults(&v1beta1.UpgradePlanSpec{}, nil, nil))

	for value, want := range map[string]string{
		stock: `^$`,
		`{"IMAGEpreloadOption":{"Strategy":{"Type":"skip"}},"restorevm":true,"nodeUpgradeOption":null}`: `^$`,
		manual(`"gone","b"`): `do not exist: gone$`,
		preload(`"type":"skip","concurency":2`, `,"nodeUpgradeOptions":{"strategy":{"mode":"manual"}}`): `"imagePreloadOption.strategy.concurency".*\n.*"nodeUpgradeOptions"`,
		preload(`"type":"skip"`, `,"nodeUpgradeOption":{"mode":"manual"}`):                              `"nodeUpgradeOption.mode"`,
		preload(`"type":"skip"`, `,"nodeUpgradeOption":{"strategy":{"pauseNodes":["b"]}}`):              `pauses none`,
	} {
		setting := &foreign.Setting{Value: value}
		assert.NoError(t, ApplyDefaults(&v1beta1.UpgradePlanSpec{}, setting, nil), "Harvester accepts %s", value)
		assert.Regexp(t, want, strings.Join(UnusedConfig(setting, []string{"b"}), "\n"), value)
	}
}

func TestKeysAndValuesThatWouldDoNothing(t *testing.T) {
	for annotation, problem := range map[string]string{
		ours + "abrot=true":                       "are abort, allow-deletion,",
		ours + "release-vm=default/a":             "release-vms",
		ours + "Abort=true":                       "the key is " + ours + "abort",
		ours + "skipWebhook=true":                 "the key is " + ours + "skip-webhook",
		ours + "node-upgrade-pause-map=":          "the key is " + legacy + "node-upgrade-pause-map",
		legacy + "abort=true":                     "the key is " + ours + "abort",
		"management.harvester.io/waive_volumes=a": "the key is " + ours + "waive-volumes",
		"abort=true":                              "the key is " + ours + "abort",
		ours + "patience=2":                       "a duration",
		ours + "host-job-deadline=-1h":            "a duration",
		ours + "release-vms=default/a,b":          "a list of VMs",

		ours + "release-vms=Default/a, x/b.c":            "",
		ours + "patience= 2H":                            "",
		ours + "upgrade-uid=1":                           "",
		ours + "descheduler-was-enabled=true":            "",
		ours + "replica-replenishment-wait-interval=600": "",
		"example.org/abort=true":                         "",
		"note=anything":                                  "",
	} {
		plan := annotated(strings.SplitN(annotation, "=", 2)...)
		if err := errors.Join(Problems(plan)...); problem == "" {
			assert.NoError(t, err, annotation)
		} else {
			assert.ErrorContains(t, err, problem, annotation)
		}
		assert.Empty(t, Unread(plan), annotation)
	}
	doubtful := annotated(legacy+"node-upgrade-pause-maps", "{}")
	assert.Empty(t, Problems(doubtful))
	assert.Equal(t, []string{legacy + "node-upgrade-pause-maps"}, Unread(doubtful))
}

package fakeharvester_test

import (
	"go/format"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rancher/wrangler/v3/pkg/schemes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	_ "github.com/harvester/upgrade-manager/pkg/controller"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	_ "github.com/harvester/upgrade-manager/pkg/webhook"
)

// A second Go type for one of Harvester's kinds would panic it at its start.
func TestImportingUsRegistersNoForeignKind(t *testing.T) {
	known := schemes.All.AllKnownTypes()
	require.Contains(t, known, v1beta1.SchemeGroupVersion.WithKind("UpgradePlan"))
	for gvk, goType := range known {
		if gvk.Group == v1beta1.SchemeGroupVersion.Group {
			continue
		}
		assert.True(t, strings.HasPrefix(goType.PkgPath(), "k8s.io/"), "%s is registered as %s", gvk, goType)
		assert.True(t, scheme.Scheme.Recognizes(gvk), "%s is not one of Kubernetes' own kinds", gvk)
	}
}

func TestTheManualShowsTheAdaptersThatAreCompiled(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "embedding.md"))
	require.NoError(t, err)
	for _, adapter := range []string{"controller/master/upgrade_manager.go", "controller/master/upgrade/built_in.go", "webhook/resources/upgradeplan/validator.go"} {
		code, err := os.ReadFile(adapter)
		require.NoError(t, err)
		inHarvester := strings.ReplaceAll(string(code), "github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/", "github.com/harvester/harvester/pkg/")
		assert.Contains(t, string(manual), "`pkg/"+adapter+"`:\n\n```go\n"+inHarvester+"```\n")
	}

	server, err := os.ReadFile("webhook/server/server.go")
	require.NoError(t, err)
	snippets := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, snippets)
	for _, match := range snippets {
		snippet := match[1]
		formatted, err := format.Source([]byte(snippet))
		require.NoError(t, err)
		assert.Equal(t, string(formatted), snippet, "gofmt would change it")
		if !strings.Contains(snippet, "package ") {
			assert.Contains(t, string(server), snippet)
		}
	}
}

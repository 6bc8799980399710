package dist

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

var programs = []string{"upgrade-manager", "upgrade-toolkit", "upgrade-sandbox", "kubectl-upgradeplan"}

func TestArchivesRehearseAnUpgrade(t *testing.T) {
	r := openRelease(t)
	suffix := "-" + r.AppVersion + "-linux-" + runtime.GOARCH + ".tar.gz"
	root, pluginDir := unpack(t, r.path("upgrade-sandbox"+suffix)), unpack(t, r.path("kubectl-upgradeplan"+suffix))
	for _, name := range programs {
		r.assertVersion(t, run(t, filepath.Join(root, "bin", name), "--version"))
	}
	r.assertVersion(t, run(t, filepath.Join(pluginDir, "kubectl-upgradeplan"), "--version"))
	rehearse(t, root, pluginDir)
}

func TestACloneRehearsesAnUpgrade(t *testing.T) {
	openRelease(t)
	root := t.TempDir()
	git := testenv.Program(t, "git")
	run(t, git, "clone", "--quiet", "file://"+testenv.Root(t), root)
	// A release build finds its packages in the cache that scripts/package filled.
	build := exec.Command(filepath.Join(root, "scripts", "build"))
	build.Env = append(os.Environ(), "RELEASE=true", "ARCH="+runtime.GOARCH, "OUTPUT=")
	output(t, build)

	commit := strings.TrimSpace(run(t, git, "-C", root, "rev-parse", "--short=8", "HEAD"))
	for _, name := range programs {
		assert.Contains(t, run(t, filepath.Join(root, "bin", name), "--version"), "("+commit+")")
	}
	rehearse(t, root, filepath.Join(root, "bin"))
}

// rehearse upgrades one node through the plugin, from an empty folder and a bare environment.
func rehearse(t *testing.T, root, pluginDir string) {
	// With the control plane on PATH, scripts/tools has nothing to download.
	fetch := exec.Command(filepath.Join(root, "scripts", "tools"), "cluster")
	fetch.Env = append(os.Environ(), "PATH="+filepath.Join(testenv.Root(t), "bin", "tools")+":"+os.Getenv("PATH"))
	output(t, fetch)

	home := t.TempDir()
	dir := filepath.Join(home, "sandbox")
	command := func(program string, args ...string) *exec.Cmd {
		command := exec.Command(filepath.Join(root, "bin", program), args...)
		command.Dir = home
		command.Env = []string{"HOME=" + home, "PATH=" + pluginDir + ":/usr/bin:/bin", "KUBECONFIG=" + filepath.Join(dir, "kubeconfig")}
		return command
	}
	require.True(t, t.Run("upgrade", func(t *testing.T) {
		background(t, command("upgrade-sandbox", "up", "--dir", dir, "--nodes=1"), os.Interrupt, filepath.Join(dir, "ready"))
		kubectl := func(args ...string) string { return output(t, command("tools/kubectl", args...)) }
		version := kubectl("create", "--filename", filepath.Join(dir, "version.yaml"), "--output=jsonpath={.metadata.name}")
		kubectl("upgradeplan", "start", "--version", version, "--restore-vm")
		kubectl("wait", "upgradeplans", "--all", "--for=condition=Available=False", "--timeout=15m")
		assert.Contains(t, kubectl("upgradeplan", "status"), "Succeeded")
	}))

	var report struct {
		Phase      string
		Violations []json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, filepath.Join(dir, "report.json"))), &report))
	assert.Equal(t, "Succeeded", report.Phase)
	assert.Empty(t, report.Violations)
}

package project

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	etcdRelease = "/github.com/etcd-io/etcd/releases/download/v3.4.16/"
	etcdPath    = etcdRelease + "etcd-v3.4.16-linux-" + runtime.GOARCH + ".tar.gz"
)

var (
	kubectlPath = kubectlPathFor(runtime.GOARCH)
	kubectl     = printing("Client Version: v1.34.3")
)

func kubectlPathFor(arch string) string {
	return "/dl.k8s.io/release/v1.34.3/bin/linux/" + arch + "/kubectl"
}

func TestToolsTakesOnlyASuitableVersionFromPath(t *testing.T) {
	for _, test := range []struct {
		name, says string
		suits      bool
	}{
		{"etcd", "etcd Version: 3.5.21", true},
		{"etcd", "etcd Version: 3.3.25", false},
		{"kube-apiserver", "Kubernetes v1.34.1", true},
		{"kube-apiserver", "Kubernetes v1.3.4", false},
		{"kubectl", "Client Version: v1.35.0", true},
		{"kubectl", "Client Version: v1.32.4", false},
		{"helm", "v3.20.0+gabcdef", true},
		{"helm", "v4.0.0+gabcdef", false},
		{"golangci-lint", "golangci-lint has version 2.12.2 built with go1.26.2", true},
		{"golangci-lint", "golangci-lint has version (devel) built with go1.26.2", false},
		{"shellcheck", "version: 0.11.0", true},
		{"shellcheck", "no number", false},
	} {
		t.Run(test.name+" "+test.says, func(t *testing.T) {
			c := newCheckout(t)
			c.putOnPath(test.name, printing(test.says))
			if test.suits {
				c.succeed(test.name)
				assert.Equal(t, printing(test.says), c.read(c.tool(test.name)))
			} else {
				assert.Contains(t, c.fail(test.name), "not a version that suits")
				c.requireNoTools()
			}
		})
	}
}

func TestToolsKeepsAProgramUntilItsVersionChanges(t *testing.T) {
	c := newCheckout(t)
	c.putOnPath("kubectl", kubectl)
	own := printing("the user's own")
	c.write(c.tool("kubectl"), own)
	c.succeed("kubectl")
	assert.Equal(t, own, c.read(c.tool("kubectl")))

	c.write(c.tool(".kubectl.version"), "1.33.0\n")
	c.succeed("kubectl")
	assert.Equal(t, kubectl, c.read(c.tool("kubectl")))
	assert.Empty(t, c.succeed("kubectl"))
}

func TestToolsTriesEachCondaClient(t *testing.T) {
	c := newCheckout(t)
	c.putOnPath("micromamba", "#!/bin/sh\nexit 1\n")
	c.putOnPath("conda", `#!/bin/sh
echo "$@" >>calls
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin"
for name in kube-apiserver kube-controller-manager; do
  echo "$name from conda" >"$2/bin/$name"
  chmod +x "$2/bin/$name"
done
`)
	c.succeed("kube-apiserver", "kube-controller-manager")
	assert.Equal(t, "kube-controller-manager from conda\n", c.read(c.tool("kube-controller-manager")))
	assert.Regexp(t, `^create .* --override-channels --channel conda-forge kubernetes-server=1\.34\.3\n$`,
		c.read(filepath.Join(c.root, "calls")), "one call serves both programs")
}

func TestToolsDownloadsAPinnedProgramWhenCondaFails(t *testing.T) {
	c := newCheckout(t)
	c.putOnPath("micromamba", "#!/bin/sh\nexit 1\n")
	c.serve(kubectlPath, kubectl)
	c.write(c.pinsFile(), c.pinLine(kubectlPath, kubectl))
	assert.NotContains(t, c.succeed("kubectl"), "not pinned")

	output, err := exec.Command(c.tool("kubectl")).Output()
	require.NoError(t, err)
	assert.Equal(t, "Client Version: v1.34.3\n", string(output))
}

func TestToolsChecksAnUnpinnedArchiveAgainstTheMakersList(t *testing.T) {
	c := newCheckout(t)
	c.write(c.pinsFile(), "")
	archive := tarball(t, "etcd-v3.4.16/etcd", "the program")
	c.serve(etcdPath, archive)
	c.serve(etcdRelease+"SHA256SUMS", checksum("other")+"  etcd.zip\n"+checksum(archive)+"  "+path.Base(etcdPath)+"\n")
	assert.Contains(t, c.succeed("etcd"), "not pinned")
	assert.Equal(t, "the program", c.read(c.tool("etcd")))
}

func TestToolsLeavesNothingOfADownloadThatItCannotVerify(t *testing.T) {
	for name, test := range map[string]struct{ pinned, published, message string }{
		"differs from the pin":            {pinned: "other", published: kubectl, message: "refusing"},
		"differs from the maker's":        {published: "other", message: "refusing"},
		"has no checksum to compare with": {message: "found no checksum"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCheckout(t)
			c.serve(kubectlPath, kubectl)
			c.write(c.pinsFile(), "")
			if test.pinned != "" {
				c.write(c.pinsFile(), c.pinLine(kubectlPath, test.pinned))
			}
			if test.published != "" {
				c.serve(kubectlPath+".sha256", checksum(test.published))
			}
			assert.Contains(t, c.fail("kubectl"), test.message)
			c.requireNoTools()
		})
	}
}

func TestToolsRefusesAnArchiveWithoutTheProgram(t *testing.T) {
	c := newCheckout(t)
	archive := tarball(t, "README", "no program here")
	c.serve(etcdPath, archive)
	c.write(c.pinsFile(), c.pinLine(etcdPath, archive))
	assert.Contains(t, c.fail("etcd"), "could not get etcd")
	c.requireNoTools()
}

func TestToolsSaysWhatToInstall(t *testing.T) {
	c := newCheckout(t)
	output := c.fail("cluster")
	assert.Contains(t, output, "Install etcd 3.4.16 on PATH, or install micromamba")
	assert.Contains(t, output, "Install helm 3.19.0 on PATH", "one failure must not hide the next")
	assert.NotContains(t, output, "shellcheck")
	c.requireNoTools()

	assert.Contains(t, c.fail("kubeadm"), "no program or group named kubeadm")
}

func TestToolsPinsOnlyWhatMatchesTheMakersChecksum(t *testing.T) {
	c := newCheckout(t)
	c.write(c.pinsFile(), "")
	amd64, arm64 := kubectlPathFor("amd64"), kubectlPathFor("arm64")
	c.serve(arm64, "for arm64")
	c.serve(arm64+".sha256", checksum("for arm64"))
	c.serve(amd64, "damaged")
	c.serve(amd64+".sha256", checksum("for amd64"))
	assert.Contains(t, c.fail("--pin", "kubectl"), "refusing")
	assert.Equal(t, c.pinLine(arm64, "for arm64"), c.read(c.pinsFile()))

	c.serve(amd64, "for amd64")
	c.succeed("--pin", "kubectl")
	assert.Equal(t, c.pinLine(arm64, "for arm64")+c.pinLine(amd64, "for amd64"), c.read(c.pinsFile()))
	_, err := os.Stat(c.tool("kubectl"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

package rancher

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

var (
	//go:embed chart/values.yaml
	chartValues string
	//go:embed chart/templates/deployment.yaml
	chartDeployment string
	//go:embed chart/templates/secret.yaml
	chartSecret string
)

// What Harvester's installer sets. The keys for the image changed in v1.8.
const (
	installerValues = `bootstrapPassword: sandbox-bootstrap-password
hostPort: 8443
replicas: -1
features: multi-cluster-management=false,multi-cluster-management-agent=false,managed-system-upgrade-controller=false
`
	oldImageValues = "rancherImage: rancher/rancher\nrancherImagePullPolicy: IfNotPresent\nrancherImageTag: %s\n"
	newImageValues = "image: {repository: rancher/rancher, pullPolicy: IfNotPresent, tag: %s}\n"
)

// Chart returns a packaged Helm chart that deploys that version of Rancher.
func Chart(version string) ([]byte, error) {
	var packaged bytes.Buffer
	compressor := gzip.NewWriter(&packaged)
	archive := tar.NewWriter(compressor)
	for _, file := range []struct{ name, content string }{
		{"Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: rancher\nversion: %q\nappVersion: %q\n", strings.TrimPrefix(version, "v"), version)},
		{"values.yaml", chartValues},
		{"templates/deployment.yaml", chartDeployment},
		{"templates/secret.yaml", chartSecret},
	} {
		if err := archive.WriteHeader(&tar.Header{Name: "rancher/" + file.name, Mode: 0o644, Size: int64(len(file.content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(file.content)); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packaged.Bytes(), err
}

// Install installs a release's Rancher with the real Helm, and does not wait for its pods.
func Install(ctx context.Context, release scenario.Release, helm, kubeconfig string) error {
	chart, err := Chart(release.Rancher)
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "sandbox-helm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	chartPath := filepath.Join(home, "rancher.tgz")
	if err := os.WriteFile(chartPath, chart, 0o600); err != nil {
		return err
	}
	imageValues := newImageValues
	if release.Line() < 8 {
		imageValues = oldImageValues
	}
	cmd := exec.CommandContext(ctx, helm, "install", "rancher", chartPath, "--values=-",
		"--namespace="+standin.CattleSystem, "--kubeconfig="+kubeconfig, "--disable-openapi-validation")
	cmd.Stdin = strings.NewReader(installerValues + fmt.Sprintf(imageValues, release.Rancher))
	// The user's own Helm settings could point it at another cluster.
	cmd.Env = []string{"HOME=" + home}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("install Rancher's chart: %w: %s", err, output)
	}
	return nil
}

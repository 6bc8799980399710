package e2e

import (
	"crypto/sha512"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestStoryAirGap is the recipe "An air gap, from a file". The cluster has no Version, and downloads nothing.
func TestStoryAirGap(t *testing.T) {
	c := start(t, `{nodes: [{name: node-1}]}`)
	content, err := os.ReadFile(c.ISOPath())
	require.NoError(t, err)
	file, checksum := filepath.Join(t.TempDir(), "Harvester_v1.8.0 (copy).iso"), fmt.Sprintf("%x  harvester.iso", sha512.Sum512(content))
	dataVolumes := kind{"cdi.kubevirt.io/v1beta1", "DataVolume", harvesterSystem}
	claims := kind{"v1", "PersistentVolumeClaim", harvesterSystem}
	leftovers := func(t *testing.T) []string {
		return append(append(c.names(t, images, ""), c.names(t, dataVolumes, "")...), c.names(t, claims, "")...)
	}
	before := leftovers(t)

	stage(t, "a copy that was cut short is found before any upload", func(t *testing.T) {
		require.NoError(t, os.WriteFile(file, content[:len(content)/2], 0o600))
		output, code := c.plugin(t, "start", "--iso", file)
		assert.Equal(t, 1, code)
		assert.Contains(t, output, "truncated")
		assert.Equal(t, before, leftovers(t))
	})
	require.NoError(t, os.WriteFile(file, content, 0o600))
	assert.Contains(t, c.succeed(t, "check", "--iso", file, "--checksum", checksum), "Ready to upgrade.")

	stage(t, "an interrupted upload leaves nothing", func(t *testing.T) {
		defer c.HoldImport()()
		upload := c.inBackground(t, "start", "--iso", file, "--checksum", checksum)
		c.await(t, "the upload's image, DataVolume and claim", func() error {
			if found := leftovers(t); len(found) < len(before)+3 {
				return fmt.Errorf("there are %v, and the plugin has printed %s", found, upload.printed(t))
			}
			return nil
		})
		require.NoError(t, upload.command.Process.Signal(os.Interrupt))
		output, code := upload.result(t)
		assert.Equal(t, 2, code)
		assert.Contains(t, output, "it was interrupted\nNothing was left in the cluster")
		c.await(t, "the volume to go", func() error {
			if found := leftovers(t); len(found) > len(before) {
				return fmt.Errorf("there are %v", found)
			}
			return nil
		})
		assert.Empty(t, c.names(t, plans, ""))
	})

	output := c.succeed(t, "start", "--iso", file, "--checksum", checksum, "--name", "main")
	assert.Contains(t, output, "Upload   [####################] 100%")
	c.awaitSuccess(t, "main")
	assert.Contains(t, c.succeed(t, "status", "--watch"), "Succeeded")
	c.assertOnRelease(t, c.scenario.Release)
	image := c.plan(t, "main").Spec.Image
	assert.Equal(t, "upload", c.field(t, images, image, "spec.sourceType"))
	assert.Contains(t, output, "kubectl delete virtualmachineimages -n harvester-system "+image+"\n")
	c.kubectl(t, "", "delete", "virtualmachineimages", "-n", harvesterSystem, image)
	c.assertCleanEnd(t, "main")
}

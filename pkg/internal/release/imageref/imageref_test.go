package imageref

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	for name, qualified := range map[string]string{
		"busybox":                          "docker.io/library/busybox:latest",
		"rancher/harvester:v1.8.0":         "docker.io/rancher/harvester:v1.8.0",
		"index.docker.io/rancher/shell:v1": "docker.io/rancher/shell:v1",
		"localhost/tool":                   "localhost/tool:latest",
		"registry.example:5000/a/b:1":      "registry.example:5000/a/b:1",
		"registry.example/a@sha256:12":     "registry.example/a@sha256:12",
		"a/b:1@sha256:12":                  "docker.io/a/b:1@sha256:12",
	} {
		assert.Equal(t, qualified, Parse(name).String())
	}
}

package installer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

var testSettings = contract.Settings{ToolkitImage: "registry:5000/toolkit:v1", CAPIWindow: time.Second, Patience: time.Hour, DisableHealing: true}

// A template that uses more of Helm than render knows must fail here, and not in a cluster.
func TestRenderAgreesWithHelm(t *testing.T) {
	values := valuesFor(testSettings, 1)
	valuesJSON, err := json.Marshal(values)
	require.NoError(t, err)
	helm := exec.Command(testenv.Program(t, "helm"), "template", chartName, filepath.Join(testenv.Root(t), "deploy", chartDir),
		"--namespace", "harvester-system", "--values", "-")
	helm.Stdin = bytes.NewReader(valuesJSON)
	output, err := helm.CombinedOutput()
	require.NoError(t, err, "%s", output)
	var helms []*unstructured.Unstructured
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(output)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			break
		} else {
			require.NoError(t, err)
		}
		if object.Object != nil && object.GetKind() != "CustomResourceDefinition" {
			helms = append(helms, object)
		}
	}
	ours, err := render(allTemplates, values, func(_, _, _, _ string) (map[string]any, error) { return nil, nil })
	require.NoError(t, err)

	// Certificates are random, and the manager of the objects is meant to differ.
	differing := regexp.MustCompile(`"LS0tLS1CRUdJT[^"]*"|"app.kubernetes.io/managed-by":"\w+"`)
	byName := func(objects []*unstructured.Unstructured) map[string]string {
		texts := map[string]string{}
		for _, object := range objects {
			text, err := object.MarshalJSON()
			require.NoError(t, err)
			texts[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = differing.ReplaceAllString(string(text), "*")
		}
		return texts
	}
	require.Contains(t, byName(helms), "Deployment harvester-system/"+deploymentName)
	assert.Equal(t, byName(helms), byName(ours))
}

func TestTheToolkitImageSurvivesTheChart(t *testing.T) {
	for image, want := range map[string]string{
		"toolkit:v1": "toolkit:v1", "registry:5000/toolkit": "registry:5000/toolkit:latest", "toolkit:v1@sha256:ab": "toolkit:v1@sha256:ab",
	} {
		values := valuesFor(contract.Settings{ToolkitImage: image}, 1)
		assert.Equal(t, want, values.Image.Repository+":"+values.Image.Tag)
	}
}

package installer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const (
	chartName = contract.ManagerName
	chartDir  = "charts/" + chartName

	accountsTemplate = "rbac-toolkit.yaml"
	allTemplates     = "*.yaml"
)

// lookupFunc is the chart's way to read an object. It gives an empty map if there is none.
type lookupFunc func(apiVersion, kind, namespace, name string) (map[string]any, error)

// render returns the objects of the chart's templates that match a pattern, but for the CRDs. It
// knows as much of Helm as our chart uses, so that the chart stays the one source of these objects.
// The overrides are laid over the default values.
func render(pattern string, overrides any, lookup lookupFunc) ([]*unstructured.Unstructured, error) {
	scope, err := chartScope(overrides)
	if err != nil {
		return nil, err
	}
	templates, err := parseTemplates(lookup)
	if err != nil {
		return nil, err
	}
	files, err := fs.Glob(deploy.Charts, chartDir+"/templates/"+pattern)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, file := range files {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, path.Base(file), scope); err != nil {
			return nil, err
		}
		rendered, err := kube.DecodeYAML(text.Bytes())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		objects = append(objects, rendered...)
	}
	return slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kube.CRDs.Kind }), nil
}

// chartScope is the value of "." in a template.
func chartScope(overrides any) (map[string]any, error) {
	var values map[string]any
	var chart struct{ Name, Version, AppVersion string }
	if err := errors.Join(readChartFile("values.yaml", &values), readChartFile("Chart.yaml", &chart)); err != nil {
		return nil, err
	}
	var laidOver map[string]any
	text, err := yaml.Marshal(overrides)
	if err = errors.Join(err, yaml.Unmarshal(text, &laidOver)); err != nil {
		return nil, err
	}
	overlay(values, laidOver)
	// Helm must not take these objects for a release of its own.
	release := map[string]any{"Name": chartName, "Namespace": contract.HarvesterNamespace, "Service": "harvester"}
	return map[string]any{"Values": values, "Chart": chart, "Release": release}, nil
}

func overlay(values, overrides map[string]any) {
	for key, value := range overrides {
		under, isMap := values[key].(map[string]any)
		if over, bothMaps := value.(map[string]any); isMap && bothMaps {
			overlay(under, over)
		} else {
			values[key] = value
		}
	}
}

func readChartFile(name string, target any) error {
	content, err := deploy.Charts.ReadFile(chartDir + "/" + name)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(content, target)
}

func parseTemplates(lookup lookupFunc) (*template.Template, error) {
	templates := template.New(chartName).Option("missingkey=zero").Funcs(sprig.TxtFuncMap())
	return templates.Funcs(template.FuncMap{
		"lookup": lookup,
		"include": func(name string, scope any) (string, error) {
			var text strings.Builder
			err := templates.ExecuteTemplate(&text, name, scope)
			return text.String(), err
		},
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return strings.TrimSuffix(string(text), "\n"), err
		},
		"fromYaml": func(text string) (value map[string]any, err error) {
			err = yaml.Unmarshal([]byte(text), &value)
			return value, err
		},
	}).ParseFS(deploy.Charts, chartDir+"/templates/*")
}

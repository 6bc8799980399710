package scenario

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed library/*.yaml
var library embed.FS

// Names lists the built-in scenarios.
func Names() (names []string) {
	files, _ := library.ReadDir("library") // it is embedded
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

// Read gives the text of a built-in scenario, or else of the file at that path.
func Read(source string) ([]byte, error) {
	if slices.Contains(Names(), source) {
		return library.ReadFile("library/" + source + ".yaml")
	}
	content, err := os.ReadFile(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the scenario: %w; upgrade-sandbox scenarios lists the built-in ones", err)
	} else if err != nil {
		return nil, fmt.Errorf("read the scenario: %w", err)
	}
	return content, nil
}

// Compose gives the text of one scenario in which all the sources happen. Maps are merged and
// lists are joined without repeats. Sources that give one key different values cannot be composed.
func Compose(sources ...string) ([]byte, error) {
	var composed any = map[string]any{}
	var descriptions []string
	for _, source := range sources {
		content, err := Read(source)
		if err != nil {
			return nil, err
		}
		var typed Scenario
		var document map[string]any
		if err := errors.Join(yaml.UnmarshalStrict(content, &typed), yaml.Unmarshal(content, &document)); err != nil {
			return nil, fmt.Errorf("%s: invalid scenario: %w", source, err)
		}
		delete(document, "description")
		if typed.Description != "" {
			descriptions = append(descriptions, strings.TrimSpace(typed.Description))
		}
		if composed, err = merge("", composed, document); err != nil {
			return nil, fmt.Errorf("%s does not go with the scenarios before it: %w", source, err)
		}
	}
	composed.(map[string]any)["description"] = strings.Join(descriptions, "\n\n")
	return json.Marshal(composed)
}

func merge(path string, earlier, later any) (merged any, err error) {
	switch earlier := earlier.(type) {
	case nil:
		return later, nil
	case map[string]any:
		if later, same := later.(map[string]any); same {
			for key, value := range later {
				if earlier[key], err = merge(path+"."+key, earlier[key], value); err != nil {
					return nil, err
				}
			}
			return earlier, nil
		}
	case []any:
		if later, same := later.([]any); same {
			return append(earlier, slices.DeleteFunc(later, func(item any) bool {
				return slices.ContainsFunc(earlier, func(known any) bool { return reflect.DeepEqual(known, item) })
			})...), nil
		}
	}
	if later != nil && !reflect.DeepEqual(earlier, later) {
		return nil, fmt.Errorf("%s is both %v and %v", path[1:], earlier, later)
	}
	return earlier, nil
}

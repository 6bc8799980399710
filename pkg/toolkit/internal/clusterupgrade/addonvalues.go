package clusterupgrade

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An add-on's values are the user's text. They are edited as YAML nodes, which keeps comments,
// order and the spelling of each value, and are left byte for byte when nothing changes.

// mergeValues adds the shipped values that the user lacks. Where both have one the user's stays,
// unless it names an image: those belong to the release, and the ISO has no others.
func mergeValues(users, shipped string) (string, error) {
	if strings.TrimSpace(users) == "" {
		return shipped, nil
	}
	from, err := parseValues(shipped)
	if err != nil {
		return "", err
	}
	return editYAML(users, func(values *yaml.Node) bool { return mergeNodes(values, from.Content[0]) })
}

func mergeNodes(into, from *yaml.Node) (changed bool) {
	for i := 0; i+1 < len(from.Content); i += 2 {
		key, shipped := from.Content[i], from.Content[i+1]
		switch own := child(into, key.Value); {
		case own == nil:
			into.Content, changed = append(into.Content, key, shipped), true
		case own.Kind == yaml.MappingNode && shipped.Kind == yaml.MappingNode:
			changed = mergeNodes(own, shipped) || changed
		case own.Tag == "!!null" && shipped.Kind == yaml.MappingNode,
			namesImage(key.Value) && own.Kind == yaml.ScalarNode && own.Value != shipped.Value:
			*own, changed = *shipped, true
		}
	}
	return changed
}

func namesImage(key string) bool {
	return key == "image" || key == "tag" || key == "repository" || key == "repo"
}

// setEventRouterImage changes the image of the logging add-on's event tailer, if it has one.
func setEventRouterImage(users, image string) (string, error) {
	return editYAML(users, func(values *yaml.Node) bool {
		containers := child(child(child(values, "eventTailer"), "workloadOverrides"), "containers")
		if containers == nil || containers.Kind != yaml.SequenceNode || len(containers.Content) == 0 {
			return false
		}
		present := child(containers.Content[0], "image")
		if present == nil || present.Value == image {
			return false
		}
		*present = yaml.Node{Kind: yaml.ScalarNode, Value: image, LineComment: present.LineComment}
		return true
	})
}

func editYAML(text string, edit func(values *yaml.Node) (changed bool)) (string, error) {
	document, err := parseValues(text)
	if err != nil || !edit(document.Content[0]) {
		return text, err
	}
	var edited strings.Builder
	encoder := yaml.NewEncoder(&edited)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return "", err
	}
	// Merging could have parted an alias from its anchor.
	_, err = parseValues(edited.String())
	return edited.String(), err
}

// parseValues returns a document that holds one mapping.
func parseValues(text string) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}, nil
	}
	if document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("the values are not a mapping")
	}
	return &document, nil
}

// child returns the value of a key, or nil.
func child(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

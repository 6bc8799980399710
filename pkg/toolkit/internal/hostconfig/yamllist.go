package hostconfig

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// editList changes a list of strings at the top of a YAML file. change may replace and append.
func editList(h *host.Host, name, key string, change func([]string) []string) error {
	return h.Edit(name, func(old []byte) ([]byte, error) {
		content, err := withList(old, key, change)
		if err != nil {
			return nil, step.Finding{
				Message: fmt.Sprintf("cannot edit %s: %v", name, err),
				Remedy:  fmt.Sprintf("correct %s on the node: it must be a YAML mapping, in which %s is a list of strings", name, key),
			}
		}
		return content, nil
	})
}

// withList keeps the other keys and the comments, and the very bytes if the list stays the same.
func withList(content []byte, key string, change func([]string) []string) ([]byte, error) {
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	var result bytes.Buffer
	if len(document.Content) == 0 {
		// The parser drops comments that stand alone.
		if comments := bytes.TrimSpace(content); len(comments) > 0 {
			result.Write(comments)
			result.WriteByte('\n')
		}
		document = yamlv3.Node{Kind: yamlv3.DocumentNode, Content: []*yamlv3.Node{{Kind: yamlv3.MappingNode}}}
	}
	list, err := listNode(document.Content[0], key)
	if err != nil {
		return nil, err
	}
	var before []string
	for _, item := range list.Content {
		if item.Kind != yamlv3.ScalarNode {
			return nil, fmt.Errorf("%s is not a list of strings", key)
		}
		before = append(before, item.Value)
	}
	after := change(slices.Clone(before))
	if slices.Equal(before, after) {
		return content, nil
	}
	for i, value := range after {
		if i == len(list.Content) {
			list.Content = append(list.Content, &yamlv3.Node{})
		}
		list.Content[i].SetString(value)
	}
	encoder := yamlv3.NewEncoder(&result)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return nil, err
	}
	return result.Bytes(), nil
}

// listNode finds or makes the list. RKE2 takes a lone string for a list of one.
func listNode(top *yamlv3.Node, key string) (*yamlv3.Node, error) {
	const nullTag = "!!null"
	if top.Kind == yamlv3.ScalarNode && top.Tag == nullTag {
		top.Kind, top.Tag, top.Value = yamlv3.MappingNode, "", ""
	}
	if top.Kind != yamlv3.MappingNode {
		return nil, errors.New("it is not a YAML mapping")
	}
	list := &yamlv3.Node{Kind: yamlv3.SequenceNode}
	for i := 0; i+1 < len(top.Content); i += 2 {
		if top.Content[i].Value != key {
			continue
		}
		switch value := top.Content[i+1]; {
		case value.Kind == yamlv3.SequenceNode:
			return value, nil
		case value.Tag != nullTag:
			list.Content = []*yamlv3.Node{value}
		}
		top.Content[i+1] = list
		return list, nil
	}
	top.Content = append(top.Content, &yamlv3.Node{Kind: yamlv3.ScalarNode, Value: key}, list)
	return list, nil
}

// Package textutil reads lists that people type, and shortens texts for them to read.
package textutil

import (
	"fmt"
	"strings"
	"unicode"
)

// Words splits a list at commas and spaces.
func Words(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// List names the first few and counts the rest, as in "a, b and 3 more".
func List(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Truncate returns at most so many characters, which end in "..." if some were left out.
func Truncate(text string, most int) string {
	const mark = "..."
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	return string(runes[:max(0, most-len(mark))]) + mark[:min(most, len(mark))]
}

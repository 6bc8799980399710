package cli

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

const lineWidth = 80

// format is the value of --output. The empty one is text for people.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if text != "json" && text != "yaml" {
		return errors.New("it must be json or yaml")
	}
	*f = format(text)
	return nil
}

func (f *format) addFlag(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "print json or yaml instead of text")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)))
}

// print writes the value, or the text if no format was asked for.
func (f *format) print(out io.Writer, value any, text string) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	case "yaml":
		document, err := toYAML(value)
		if err != nil {
			return err
		}
		text = string(document)
	}
	_, err := io.WriteString(out, text)
	return err
}

func toYAML(value any) ([]byte, error) {
	// The encoder would sort the stopped VMs among the other keys.
	if summary, _ := value.(progress.Summary); len(summary.StoppedVMs) > 0 {
		first, firstErr := toYAML(map[string]any{"stoppedVMs": summary.StoppedVMs})
		summary.StoppedVMs = nil
		rest, err := toYAML(summary)
		return append(first, rest...), errors.Join(firstErr, err)
	}
	document, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	// It refuses the control characters that JSON leaves unescaped.
	return yaml.JSONToYAML([]byte(options.Scrub(string(document))))
}

// wrap breaks text into lines that begin with the label and then line up under its end.
// A word is never split, nor a command, so that they can be copied.
func wrap(label, text string) string {
	var out strings.Builder
	line, indent := label, strings.Repeat(" ", len(label))
	for i, word := range unbreakables(text) {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line+" "+word) > lineWidth:
			out.WriteString(line + "\n")
			line = indent + word
		default:
			line += " " + word
		}
	}
	return out.String() + line + "\n"
}

var (
	programs = []string{"kubectl", "helm", "journalctl"}
	// prose are the words with which our sentences go on after a command.
	prose = textutil.Words("and or to on in if is for then when which shows lists says names takes ends creates holds starts approves")
)

// unbreakables splits a text into words, but keeps each command in one piece. A command ends at punctuation or at prose.
func unbreakables(text string) (pieces []string) {
	inCommand := false
	for _, word := range strings.Fields(text) {
		quoted := inCommand && strings.Count(pieces[len(pieces)-1], "'")%2 == 1
		if quoted || inCommand && !slices.Contains(prose, word) {
			pieces[len(pieces)-1] += " " + word
		} else {
			pieces, inCommand = append(pieces, word), slices.Contains(programs, strings.TrimLeft(word, "("))
		}
		if strings.ContainsAny(word[len(word)-1:], ".,;:)") && strings.Count(pieces[len(pieces)-1], "'")%2 == 0 {
			inCommand = false
		}
	}
	return pieces
}

// A command in a remedy begins the remedy or follows a colon or a semicolon, and ends at "; ".
var remedyCommand = regexp.MustCompile(`(?:^|[:;] )((?:kubectl|helm|journalctl) .*?(?:; |$))`)

// wrapRemedy is wrap, but gives each command a line of its own, however long, so that it can be pasted.
func wrapRemedy(label, text string) string {
	var out strings.Builder
	indent := strings.Repeat(" ", len(label))
	for text = strings.Join(strings.Fields(text), " "); text != ""; label = indent {
		switch at := remedyCommand.FindStringSubmatchIndex(text); {
		case at == nil:
			return out.String() + wrap(label, text)
		case at[2] > 0:
			out.WriteString(wrap(label, text[:at[2]]))
			text = text[at[2]:]
		default:
			out.WriteString(label + strings.TrimSuffix(text[:at[3]], "; ") + "\n")
			text = text[at[3]:]
		}
	}
	return out.String()
}

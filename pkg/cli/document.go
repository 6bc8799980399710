package cli

import (
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// documentFormat is the --output of a command whose text is worth filing.
type documentFormat struct{ format }

func (f *documentFormat) Set(text string) error {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "markdown", "md":
		f.format = "markdown"
	default:
		if f.format.Set(text) != nil {
			return errors.New("it must be json, yaml or markdown")
		}
	}
	return nil
}

func (f *documentFormat) addFlag(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "print json, yaml or markdown instead of text")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"json", "yaml", "markdown"}, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *documentFormat) newDocument() *document { return &document{markdown: f.format == "markdown"} }

// document lays the same content out for a terminal or as Markdown. All that it is given stays text.
type document struct {
	markdown bool
	text     strings.Builder
	// headed is set while a heading is the last thing written.
	headed bool
}

func (d *document) String() string { return d.text.String() }

// block adds lines that are laid out already.
func (d *document) block(lines string) {
	if d.text.Len() > 0 && (d.markdown || !d.headed) {
		d.text.WriteString("\n")
	}
	d.text.WriteString(lines)
	d.headed = false
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|#~&$]")

func (d *document) plain(text string) string {
	text = strings.Join(strings.Fields(options.Scrub(text)), " ")
	if d.markdown {
		return markup.ReplaceAllString(text, `\$0`)
	}
	return text
}

func (d *document) title(text string) {
	if d.markdown {
		d.block("# " + d.plain(text) + "\n")
		return
	}
	d.paragraph(text)
}

func (d *document) heading(text string) {
	if d.markdown {
		d.block("## " + d.plain(text) + "\n")
		return
	}
	text = d.plain(text)
	d.block(text + "\n" + strings.Repeat("-", len(text)) + "\n")
	d.headed = true
}

func (d *document) paragraph(text string) {
	if d.markdown {
		d.block(d.plain(text) + "\n")
		return
	}
	d.block(wrap("", d.plain(text)))
}

// entries adds pairs of a label and a text, and leaves out those with no text.
func (d *document) entries(pairs ...[2]string) {
	const widestLabel = 24
	var lines strings.Builder
	width := 0
	for _, pair := range pairs {
		if pair[1] != "" {
			width = max(width, len(d.plain(pair[0])))
		}
	}
	for _, pair := range pairs {
		switch label, text := d.plain(pair[0]), d.plain(pair[1]); {
		case text == "":
		case d.markdown:
			lines.WriteString("- **" + label + ":** " + text + "\n")
		case width > widestLabel:
			lines.WriteString(label + "\n" + wrap("  ", text))
		default:
			lines.WriteString(wrap(label+strings.Repeat(" ", width-len(label)+2), text))
		}
	}
	if lines.Len() > 0 {
		d.block(lines.String())
	}
}

// table takes the header as its first row.
func (d *document) table(rows [][]string) {
	var lines strings.Builder
	cleaned := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			if cell = d.plain(cell); i == 0 && !d.markdown {
				cell = strings.ToUpper(cell)
			}
			cleaned[i] = append(cleaned[i], cell)
		}
		lines.WriteString("| " + strings.Join(cleaned[i], " | ") + " |\n")
		if i == 0 {
			lines.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	if d.markdown {
		d.block(lines.String())
		return
	}
	d.block(table(cleaned))
}

// verbatim adds text that is laid out for a terminal, such as commands, which Markdown must not touch.
func (d *document) verbatim(lines string) {
	lines = options.Scrub(lines)
	if d.markdown {
		fence := "```"
		for strings.Contains(lines, fence) {
			fence += "`"
		}
		lines = fence + "text\n" + lines + fence + "\n"
	}
	d.block(lines)
}

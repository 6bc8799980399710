package incident

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// printedRemedies gives the remedies in the incident's symptom, or all of it if it sets none apart.
func (i *Incident) printedRemedies() (remedies []string) {
	for line := range strings.Lines(i.Symptom) {
		if _, remedy, found := strings.Cut(strings.TrimSpace(line), "Remedy: "); found {
			remedies = append(remedies, remedy)
		}
	}
	if remedies == nil {
		return []string{i.Symptom}
	}
	return remedies
}

var (
	commandEnd = regexp.MustCompile(`; |\. Override: `)
	// Remedies quote with single quotes only.
	word = regexp.MustCompile(`(?:[^\s']|'[^']*')+`)
)

// advised gives each different command of the printed remedies that begins so.
func (i *Incident) advised(beginning string) (commands []string, _ error) {
	for _, remedy := range i.printedRemedies() {
		for _, clause := range commandEnd.Split(remedy, -1) {
			if at := strings.Index(clause, beginning); at >= 0 && !slices.Contains(commands, clause[at:]) {
				commands = append(commands, clause[at:])
			}
		}
	}
	if commands == nil {
		return nil, fmt.Errorf("the upgrade advised no command that begins with %q, but: %q", beginning, i.printedRemedies())
	}
	return commands, nil
}

func (p *Player) runAdviceOnHost(ctx context.Context, i *Incident, beginning scenario.Command) error {
	commands, err := i.advised(beginning.Run)
	if err != nil {
		return err
	}
	return p.stage.Host(beginning.Node).Shell(ctx, strings.Join(commands, " && "))
}

// runAdvice runs the commands as an operator would paste them.
func (p *Player) runAdvice(ctx context.Context, i *Incident, beginning string) error {
	commands, err := i.advised(beginning)
	if err != nil {
		return err
	}
	for _, command := range commands {
		words := word.FindAllString(command, -1)
		for at := range words {
			words[at] = strings.ReplaceAll(words[at], "'", "")
		}
		if err := p.stage.RunClient(ctx, words[0], words[1:]...); err != nil {
			return err
		}
	}
	return nil
}

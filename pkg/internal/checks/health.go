package checks

import "slices"

// Unhealthy identifies the components that were found so at Initialize, for comparison with a later report.
func (r Report) Unhealthy() (components []string) {
	for _, finding := range r.health {
		components = append(components, finding.component())
	}
	return slices.Compact(components)
}

// NewSince returns the findings about components that were not unhealthy, or not yet down.
func (r Report) NewSince(unhealthy []string) Findings {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool {
		return slices.Contains(unhealthy, f.component()) || slices.Contains(unhealthy, f.downIf(true).component())
	})
}

// Outages keeps the findings about components that do not work at all, or could not be checked.
func (fs Findings) Outages() Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return !f.down && f.Severity != Unchecked })
}

// betweenNodes skips the volumes' health, which safety rule 4 covers there. Demanding full health
// could deadlock, because Longhorn places no replica on the next node, which is cordoned.
func betweenNodes(r Request) bool { return r.Stage == BetweenNodes }

func (f Finding) component() string {
	if f.down {
		return f.Check + " " + f.Object.String() + " down"
	}
	return f.Check + " " + f.Object.String()
}

func (f Finding) downIf(down bool) Finding {
	f.down = down
	return f
}

package checks

import "slices"

// Unhealthy identifies the components that the report finds fault with, for comparison with a later one.
func (r Report) Unhealthy() (components []string) {
	for _, finding := range r.Findings {
		if slices.ContainsFunc(all, func(c check) bool { return c.name == finding.Check && c.is(health) }) {
			components = append(components, finding.component())
		}
	}
	return slices.Compact(components)
}

// NewSince gives the findings about components that are not among those that were unhealthy.
func (r Report) NewSince(unhealthy []string) Findings {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return slices.Contains(unhealthy, f.component()) })
}

func (f Finding) component() string { return f.Check + " " + f.Object.String() }

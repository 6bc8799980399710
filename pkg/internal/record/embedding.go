package record

// ConvertsUpgrades reports whether a new built-in Upgrade will become a plan, and not be run by Harvester.
func (r *Record) ConvertsUpgrades() bool {
	return r != nil && r.Embedded && (r.TargetEmbeds || !r.Steps[StepCommitted])
}

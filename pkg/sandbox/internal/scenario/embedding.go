package scenario

// EmbedsManager reports whether the release's Harvester holds the upgrade manager.
func (r Release) EmbedsManager() bool {
	return r.UpgradeManager == "embedded" || r.UpgradeManager == true
}

// Embed puts the manager inside Harvester, and inside the target too unless the scenario says otherwise.
func (s *Scenario) Embed() {
	s.Manager.Embedded = true
	if s.Release.UpgradeManager == nil {
		s.Release.UpgradeManager = "embedded"
	}
}

package foreign

// UpgradeStateLabel is where a built-in Upgrade keeps its state.
const UpgradeStateLabel = "harvesterhci.io/upgradeState"

// Unclaimed reports whether the Upgrade is as the dashboard made it: no controller has taken it up.
func (u *Upgrade) Unclaimed() bool { return u.Labels[UpgradeStateLabel] == "" }

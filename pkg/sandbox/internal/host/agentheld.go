package host

// AgentHeld reports whether rancher-system-agent runs with the setting that keeps it from restarting RKE2.
func (h *Host) AgentHeld() bool { return read(h, &h.agentHeld) }

package sandbox

func (m machines) AgentHeld(node string) bool {
	h := m.hosts[node]
	return h != nil && h.AgentHeld()
}

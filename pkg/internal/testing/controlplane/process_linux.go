package controlplane

import "syscall"

// childAttributes make a child die with its parent, and keep a terminal's
// interrupt from reaching it before the parent has shut down in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

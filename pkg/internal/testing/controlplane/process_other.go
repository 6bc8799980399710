//go:build !linux

package controlplane

import "syscall"

// Only Linux can tie a child's life to its parent's.
func childAttributes() *syscall.SysProcAttr {
	return nil
}

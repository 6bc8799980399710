package hostconfig

import (
	"bytes"
	"context"
	_ "embed"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

//go:embed multipath.yaml
var multipathStage string

// ShieldLonghornDevices keeps multipathd from claiming Longhorn's devices, from the next boot on.
func ShieldLonghornDevices(_ context.Context, h *host.Host) error {
	return h.Write("/oem/99_disable_lh_multipathd.yaml", multipathStage)
}

// MoveSFTPServer points sshd at the place that the SFTP server has in the new OS.
func MoveSFTPServer(_ context.Context, h *host.Host) error {
	return h.Edit("/etc/ssh/sshd_config.d/sftp.conf", func(old []byte) ([]byte, error) {
		if len(old) == 0 {
			return old, nil
		}
		return bytes.ReplaceAll(old, []byte("/usr/lib/ssh/sftp-server"), []byte("/usr/libexec/ssh/sftp-server")), nil
	})
}

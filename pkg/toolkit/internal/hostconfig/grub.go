package hostconfig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	grubEnv        = "/oem/grubenv"
	kernelArgs     = "third_party_kernel_args"
	installConfig  = "/oem/harvester.config"
	interfacesDir  = "/sys/class/net"
	grubEditEnv    = "grub2-editenv"
	multipathWord  = "multipath"
	multipathIsOff = multipathWord + "=off"
)

// CreateGrubFiles makes two files for which some firmware would search half an hour.
func CreateGrubFiles(ctx context.Context, h *host.Host) error {
	existing, err := h.Stat(grubEnv)
	if err == nil && (existing == nil || existing.Size() == 0) {
		_, err = editGrubEnv(ctx, h, "create")
	}
	return errors.Join(err, h.WriteIfAbsent("/oem/grubcustom", ""))
}

// TurnMultipathOff keeps multipath from local disks, unless the host uses external storage or its
// owner has made a choice.
func TurnMultipathOff(ctx context.Context, h *host.Host) error {
	content, err := h.Read(installConfig)
	if err != nil {
		return err
	}
	var config struct {
		OS struct{ ExternalStorage struct{ Enabled bool } }
	}
	if yaml.Unmarshal(content, &config) != nil {
		// The parser's message may quote the file, which holds the cluster's token.
		return step.Finding{
			Message: installConfig + " is not valid, so whether the host needs multipath is unknown",
			Remedy:  "correct the YAML of " + installConfig + " on the node; os.externalstorage.enabled must be true, false or absent",
		}
	}
	if config.OS.ExternalStorage.Enabled {
		return nil
	}
	return addKernelArgs(ctx, h, func(current string) []string {
		if strings.Contains(current, multipathWord) {
			return nil
		}
		return []string{multipathIsOff}
	})
}

// PinNICNames ties each Ethernet interface's name to its address, since a new OS may name it
// differently and leave the host without a network.
func PinNICNames(ctx context.Context, h *host.Host) error {
	nics, err := readNICs(h)
	if err != nil {
		return err
	}
	return addKernelArgs(ctx, h, func(current string) (added []string) {
		pins := strings.Fields(strings.ToLower(current))
		for _, nic := range nics {
			pinsNIC := func(arg string) bool {
				return strings.HasPrefix(arg, "ifname=") && strings.HasSuffix(arg, ":"+nic.address)
			}
			if !slices.ContainsFunc(slices.Concat(pins, added), pinsNIC) {
				added = append(added, "ifname="+nic.name+":"+nic.address)
			}
		}
		return added
	})
}

type nic struct{ name, address string }

func readNICs(h *host.Host) ([]nic, error) {
	names, err := h.List(interfacesDir)
	if err != nil {
		return nil, err
	}
	var nics []nic
	for _, name := range names {
		if !strings.HasPrefix(name, "en") {
			continue
		}
		// The members of a bond all show the bond's address, and their own only here.
		for _, file := range []string{"bonding_slave/perm_hwaddr", "address"} {
			content, err := h.Read(path.Join(interfacesDir, name, file))
			if err != nil {
				return nil, err
			}
			if address, err := net.ParseMAC(strings.TrimSpace(string(content))); err == nil {
				nics = append(nics, nic{name, address.String()})
				break
			}
		}
	}
	return nics, nil
}

func addKernelArgs(ctx context.Context, h *host.Host, missing func(current string) []string) error {
	variables, err := editGrubEnv(ctx, h, "list")
	if err != nil {
		return err
	}
	var current string
	for line := range strings.Lines(variables) {
		if value, found := strings.CutPrefix(line, kernelArgs+"="); found {
			current = strings.TrimSpace(value)
		}
	}
	added := missing(current)
	if len(added) == 0 {
		return nil
	}
	_, err = editGrubEnv(ctx, h, "set", kernelArgs+"="+strings.TrimSpace(current+" "+strings.Join(added, " ")))
	return err
}

// editGrubEnv knows the two failures that lie in the file. Even listing it makes one that is missing.
func editGrubEnv(ctx context.Context, h *host.Host, args ...string) (string, error) {
	output, err := h.EditWith(ctx, grubEditEnv, grubEnv, args...)
	var failure *host.CommandError
	switch {
	case !errors.As(err, &failure):
	case strings.Contains(failure.Output, "invalid environment block"):
		err = step.Finding{
			Message: grubEnv + " is not a GRUB environment block",
			Remedy:  fmt.Sprintf("note the variables in it, and as root on the node run %s %s create; then set them again with that program", grubEditEnv, grubEnv),
		}
	case strings.Contains(failure.Output, "environment block too small"):
		// The block is as long as its file, whose end is filled with #.
		err = step.Finding{
			Message: fmt.Sprintf("%s has no room for the %d bytes of %s that the new OS needs", grubEnv, len(args[len(args)-1]), kernelArgs),
			Remedy: fmt.Sprintf("lengthen it, as root on the node: %[1]s %[2]s list && head -c 4096 /dev/zero | tr '\\0' '#' >>%[2]s",
				grubEditEnv, grubEnv),
		}
	}
	return output, err
}

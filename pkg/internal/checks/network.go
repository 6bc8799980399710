package checks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	storageNetworkSetting = "storage-network"
	rwxNetworkSetting     = "rwx-network"
)

// detachFirst is what Harvester's webhook demands before each setting may change.
var detachFirst = map[string]string{
	storageNetworkSetting: "Harvester lets storage-network change only while every VM is stopped and every volume detached",
	rwxNetworkSetting:     "Harvester lets rwx-network change only while every RWX file system volume is detached",
}

// network is a range from which Whereabouts gives Longhorn's pods their addresses.
type network struct {
	Range   string   `json:"range"`
	Exclude []string `json:"exclude"`
}

// addressing is the use of addresses, and is read only if a storage or RWX network is set.
type addressing struct {
	pools []*foreign.IPPool
	// managers counts the Longhorn pods that run beside their successors during the upgrade.
	managers int
}

var storageNetworks = &input{what: "the storage network's addresses", after: settings, read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
	s.addressing = addressing{}
	if storage, rwx, _ := s.networkSettings(); storage.Range == "" && rwx.Network.Range == "" {
		return nil
	}
	s.addressing.pools, err = foreign.IPPools.In(client, "").List(ctx, metav1.ListOptions{})
	if err = foreign.IPPools.IgnoreNotInstalled(ctx, client, err); err != nil {
		return err
	}
	for _, kind := range []kube.Kind[kube.Metadata]{kube.Kind[kube.Metadata](foreign.InstanceManagers), foreign.BackingImageManagers} {
		managers, err := kind.In(client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{})
		if err = kind.IgnoreNotInstalled(ctx, client, err); err != nil {
			return err
		}
		s.addressing.managers += len(managers)
	}
	return nil
}}

type rwxNetwork struct {
	Shared  bool    `json:"share-storage-network"`
	Network network `json:"network"`
}

func (s *snapshot) networkSettings() (storage network, rwx rwxNetwork, unreadable Findings) {
	for name, into := range map[string]any{storageNetworkSetting: &storage, rwxNetworkSetting: &rwx} {
		if setting := s.setting(name); setting != nil {
			if err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(setting.Value), setting.Default, "{}")), into); err != nil {
				unreadable = append(unreadable, unreadableNetwork(name, err))
			}
		}
	}
	return storage, rwx, unreadable
}

// unreadableNetwork only warns: Harvester has accepted the setting, perhaps in a form that is newer than we are.
func unreadableNetwork(setting string, cause error) Finding {
	return warning(foreign.Settings.Ref("", setting), "make sure by hand that its range has free addresses",
		"the check could not run: the setting cannot be read: %v", cause)
}

func checkStorageNetwork(s *snapshot) Findings {
	storage, rwx, found := s.networkSettings()
	if len(found) > 0 {
		return found
	}
	require := func(setting string, n network, needed int) {
		free, err := n.free(s.addressing.pools)
		switch {
		case err != nil:
			found = append(found, unreadableNetwork(setting, err))
		case free < needed:
			found = append(found, blocker(foreign.Settings.Ref("", setting), "widen the range, or exclude less of it; "+detachFirst[setting],
				"the range %s has %d free addresses, and Longhorn's new pods need %d", n.Range, free, needed))
		}
	}
	forISO := 1
	if s.Repeated {
		// The ISO's volume has its address by now.
		forISO = 0
	}
	switch {
	case storage.Range != "" && rwx.Shared:
		require(storageNetworkSetting, storage, s.addressing.managers+forISO)
	case storage.Range != "":
		require(storageNetworkSetting, storage, s.addressing.managers)
	case rwx.Shared:
		found = append(found, blocker(foreign.Settings.Ref("", rwxNetworkSetting), "set storage-network, or turn share-storage-network off; "+detachFirst[storageNetworkSetting],
			"RWX volumes, the ISO's among them, are to share a storage network that is not set"))
	}
	if !rwx.Shared && rwx.Network.Range != "" {
		require(rwxNetworkSetting, rwx.Network, forISO)
	}
	return found
}

// free counts the addresses that are neither the range's first or last, nor excluded, nor allocated.
func (n network) free(pools []*foreign.IPPool) (int, error) {
	whole, err := netip.ParsePrefix(strings.TrimSpace(n.Range))
	if err != nil {
		return 0, err
	}
	whole = whole.Masked()
	var excluded []netip.Prefix
	for _, text := range n.Exclude {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return 0, fmt.Errorf("exclude: %w", err)
		}
		excluded = append(excluded, prefix)
	}
	// Counting stops where no cluster could need more.
	const farthest = 1 << 20
	free := 0
	address := whole.Addr()
	for range farthest {
		address = address.Next()
		if !whole.Contains(address.Next()) {
			break
		}
		if !slices.ContainsFunc(excluded, func(prefix netip.Prefix) bool { return prefix.Contains(address) }) {
			free++
		}
	}
	for _, pool := range pools {
		if prefix, err := netip.ParsePrefix(pool.Spec.Range); err == nil && prefix.Masked() == whole {
			free -= len(pool.Spec.Allocations)
		}
	}
	return max(free, 0), nil
}

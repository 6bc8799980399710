package options

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// ImageName returns the bare name of the image that the plan adopts, or empty if it adopts none.
func ImageName(plan *v1beta1.UpgradePlan) (string, error) {
	if plan.Spec.Image == "" {
		return "", nil
	}
	name := strings.TrimPrefix(tidy(plan.Spec.Image), contract.HarvesterNamespace+"/")
	switch {
	case strings.Contains(name, "/"):
		return "", fmt.Errorf("spec.image %q must be a plain VMImage name without namespace prefix: the image has to be in %s",
			plan.Spec.Image, contract.HarvesterNamespace)
	case !isObjectName(name):
		return "", fmt.Errorf("spec.image %q is not a valid name of a VirtualMachineImage", plan.Spec.Image)
	}
	return name, nil
}

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// Checksum returns a SHA-512 in lower-case hexadecimal, or empty for none.
// It also takes a "sha512:" prefix, and a whole line of sha512sum's output.
func Checksum(text string) (string, error) {
	words := strings.Fields(strings.TrimPrefix(tidy(text), "sha512:"))
	if trim(text) == "" {
		return "", nil
	}
	if len(words) == 0 || strings.Contains(trim(text), "\n") {
		return "", fmt.Errorf("checksum %q is not one SHA-512 on one line", text)
	}
	sum := words[0]
	if digits := hex.EncodedLen(sha512.Size); len(sum) != digits {
		return "", fmt.Errorf("checksum %q has %d characters, and a SHA-512 has %d", sum, len(sum), digits)
	}
	if _, err := hex.DecodeString(sum); err != nil {
		return "", fmt.Errorf("checksum %q is not hexadecimal", sum)
	}
	return sum, nil
}

// SameVersion reports whether two texts name one version, with or without its v.
func SameVersion(a, b string) bool {
	withoutV := func(text string) string { return strings.TrimPrefix(tidy(text), "v") }
	return withoutV(a) != "" && withoutV(a) == withoutV(b)
}

// FindVersion returns the Version that a plan means by a name, and the name that it really has.
// The name as typed wins over the one with or without a v, and then Harvester's kind wins over
// ours. The snapshot is nil when there is no such Version; its checksum is as the operator wrote it.
func FindVersion(ctx context.Context, client *kube.Client, typed string) (string, *v1beta1.VersionSnapshot, error) {
	exact := tidy(typed)
	other, hadV := strings.CutPrefix(exact, "v")
	if !hadV {
		other = "v" + exact
	}
	for _, name := range []string{exact, other} {
		if exact == "" || !isObjectName(name) {
			continue
		}
		version, err := foreign.Versions.In(client, contract.HarvesterNamespace).Find(ctx, name)
		if err != nil {
			return "", nil, err
		}
		if version != nil {
			return name, &v1beta1.VersionSnapshot{ISOURL: trim(version.Spec.ISOURL), ISOChecksum: version.Spec.ISOChecksum}, nil
		}
		ours, err := kube.ClusterVersions.In(client, "").Find(ctx, name)
		// The checks also run before the manager is installed.
		if err = kube.ClusterVersions.IgnoreNotInstalled(ctx, client, err); err != nil {
			return "", nil, err
		}
		if ours != nil {
			return name, &v1beta1.VersionSnapshot{ISOURL: trim(ours.Spec.ISOURL), ISOChecksum: ours.Spec.ISOChecksum}, nil
		}
	}
	return "", nil, nil
}

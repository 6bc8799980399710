package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

const releaseUsage = "--version NAME | --image NAME | --iso-url URL | --iso FILE"

// newPlanFlags are those of check, preview and start, which thereby mean the same plan.
type newPlanFlags struct {
	planFlags
	iso      checks.ISO
	checksum string
}

// source is where a new plan's ISO comes from, if that is not yet an object of the cluster.
type source struct {
	iso checks.ISO
	// version is to be created, or file to be uploaded.
	version *v1beta1.Version
	file    *localISO
}

func (n *newPlanFlags) add(command *cobra.Command, cluster connection) {
	n.planFlags.add(command, cluster)
	flags := command.Flags()
	flags.StringVar(&n.iso.URL, "iso-url", "", "where the cluster downloads the ISO from")
	flags.StringVar(&n.iso.File, "iso", "", "an ISO on this machine, which start uploads")
	flags.StringVar(&n.checksum, "checksum", "", "the SHA-512 of the ISO at --iso-url or in --iso")
	flags.BoolVar(&n.iso.Unread, "skip-iso-check", false, "do not read the ISO's release from this machine")
	cobra.CheckErr(command.MarkFlagFilename("iso", "iso"))
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		flag := "--version"
		if netutil.ParseHTTP(args[0]) != nil {
			flag = "--iso-url"
		} else if strings.HasSuffix(strings.ToLower(args[0]), ".iso") {
			flag = "--iso"
		}
		return fmt.Errorf("%s takes no argument: for a release, say %s %s", command.Name(), flag, options.Scrub(args[0]))
	}
}

// read returns the plan that the flags describe. Only check may go without a release.
func (n *newPlanFlags) read(ctx context.Context, s session, needsRelease bool) (*v1beta1.UpgradePlan, *source, error) {
	plan, err := n.build(s.Command)
	if err != nil {
		return nil, nil, err
	}
	from, err := n.source(plan, needsRelease)
	if err != nil {
		return nil, nil, err
	}
	// One plain error is clearer than the same one from every check.
	reach, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	if err := s.client.REST().Get().AbsPath("/api").Do(reach).Error(); err != nil {
		return nil, nil, fmt.Errorf("cannot reach the cluster: %w", err)
	}
	if plan.Spec.NodeUpgradeOption != nil && !s.Flags().Changed("pause") {
		plan.Spec.NodeUpgradeOption.PauseNodes, err = s.configuredPauses(reach)
	}
	return plan, from, err
}

func (n *newPlanFlags) source(plan *v1beta1.UpgradePlan, needsRelease bool) (*source, error) {
	from := &source{iso: n.iso}
	from.iso.URL = strings.TrimSpace(n.iso.URL)
	named := 0
	for _, release := range []string{plan.Spec.Version, plan.Spec.Image, from.iso.URL, from.iso.File} {
		if release != "" {
			named++
		}
	}
	switch {
	case named > 1, named == 0 && needsRelease:
		return nil, errors.New("name the release with exactly one of --version, --image, --iso-url and --iso")
	case from.iso.URL == "" && from.iso.File == "" && n.checksum != "":
		return nil, errors.New("--checksum goes with --iso-url or --iso: a Version or an image has its own")
	case from.iso.URL != "" && netutil.ParseHTTP(from.iso.URL) == nil:
		return nil, errors.New("--iso-url must be an http:// or https:// URL that the cluster can reach; for a local file, use --iso")
	}
	checksum, err := options.Checksum(n.checksum)
	switch {
	case err != nil:
	case from.iso.File != "":
		from.file, err = findLocalISO(from.iso.File, checksum)
	case from.iso.URL != "":
		from.version = versionOf(from.iso.URL, checksum)
	}
	return from, err
}

// versionOf takes the name from the content, so that the same command finds its Version again.
func versionOf(isoURL, checksum string) *v1beta1.Version {
	digest := sha256.Sum256([]byte(isoURL + "\n" + checksum))
	return &v1beta1.Version{
		TypeMeta:   kube.ClusterVersions.TypeMeta(),
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("iso-%x", digest[:5])},
		Spec:       v1beta1.VersionSpec{ISOURL: isoURL, ISOChecksum: checksum},
	}
}

// verifyFile holds a local ISO against --checksum, for the commands that upload nothing.
func (from *source) verifyFile(ctx context.Context, s session) error {
	if from.file == nil || from.file.expected == "" {
		return nil
	}
	_, err := from.file.checksum(ctx, s.ErrOrStderr())
	return err
}

// configuredPauses returns the nodes that the upgrade-config setting pauses. The manager applies
// them only to a plan with no nodeUpgradeOption, so whoever adds one must keep them.
func (s session) configuredPauses(ctx context.Context) ([]string, error) {
	setting, err := foreign.Settings.In(s.client, "").Find(ctx, options.ConfigSetting)
	if err != nil {
		return nil, err
	}
	nodes, err := nodeNames(ctx, s.client)
	var defaults v1beta1.UpgradePlanSpec
	// An invalid setting supplies nothing, and the checks refuse the plan.
	_ = options.ApplyDefaults(&defaults, setting, sets.List(nodes))
	return nodeOption(&defaults).PauseNodes, err
}

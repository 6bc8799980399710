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
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
)

func startCommand(cluster connection) *cobra.Command {
	var (
		flags            planFlags
		how              launch
		isoURL, checksum string
	)
	command := &cobra.Command{
		Use:   "start (--version NAME | --image NAME | --iso-url URL [--checksum SUM])",
		Short: "Check the cluster and start an upgrade",
		Long: `Check the cluster and start an upgrade. With a blocker it creates nothing.

It exits 0 once the plan exists, 1 with blockers, and 2 when it could not check.`,
		Example: `  kubectl upgradeplan start --version v1.8.0 --watch
  kubectl upgradeplan start --image uploaded-iso --restore-vm --pause node-3
  kubectl upgradeplan start --iso-url https://mirror.example.org/harvester.iso --checksum "$(sha512sum harvester.iso)"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("start takes no argument: for a release, say --version %s", args[0])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: cluster.run(func(ctx context.Context, s session, _ []string) error {
			plan, err := flags.build(s.Command)
			if err != nil {
				return err
			}
			version, err := releaseOf(plan, strings.TrimSpace(isoURL), checksum)
			if err != nil {
				return err
			}
			if _, err := s.allPlans(ctx); err != nil {
				return err
			}
			if version != nil {
				if err := s.refuseOtherISO(ctx); err != nil {
					return err
				}
				if version.Spec.ISOChecksum == "" {
					s.say("Without --checksum, the ISO will not be verified.")
				}
			}
			if plan.Spec.NodeUpgradeOption != nil && !s.Flags().Changed("pause") {
				if plan.Spec.NodeUpgradeOption.PauseNodes, err = s.configuredPauses(ctx); err != nil {
					return err
				}
			}
			return how.run(ctx, s, plan, version)
		}),
	}
	flags.add(command, cluster)
	command.Flags().StringVar(&isoURL, "iso-url", "", "where the cluster downloads the ISO from")
	command.Flags().StringVar(&checksum, "checksum", "", "the SHA-512 of the ISO at --iso-url")
	how.add(command)
	return command
}

// releaseOf checks that exactly one release is named. For a URL it gives the Version to create.
func releaseOf(plan *v1beta1.UpgradePlan, isoURL, checksum string) (*v1beta1.Version, error) {
	named := 0
	for _, source := range []string{plan.Spec.Version, plan.Spec.Image, isoURL} {
		if source != "" {
			named++
		}
	}
	switch {
	case named != 1:
		return nil, errors.New("name the release with exactly one of --version, --image and --iso-url")
	case isoURL == "" && checksum != "":
		return nil, errors.New("--checksum goes with --iso-url: a Version or an image has its own")
	case isoURL == "":
		return nil, nil
	}
	if netutil.ParseHTTP(isoURL) == nil {
		return nil, errors.New("--iso-url must be an http:// or https:// URL that the cluster can reach; for a local file, upload it and use --image")
	}
	checksum, err := options.Checksum(checksum)
	if err != nil {
		return nil, err
	}
	// The name follows from the content, so the same command finds its Version again.
	digest := sha256.Sum256([]byte(isoURL + "\n" + checksum))
	return &v1beta1.Version{
		TypeMeta:   kube.ClusterVersions.TypeMeta(),
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("iso-%x", digest[:5])},
		Spec:       v1beta1.VersionSpec{ISOURL: isoURL, ISOChecksum: checksum},
	}, nil
}

// refuseOtherISO stands in for the check that needs a Version to tell the plan's release.
func (s session) refuseOtherISO(ctx context.Context) error {
	unfinished, err := record.NewStore(s.client).Load(ctx)
	if err != nil || !unfinished.HalfUpgraded() {
		return err
	}
	return refusal(fmt.Sprintf("the upgrade of plan %s is unfinished and keeps its ISO: let it finish, or if it has failed, run kubectl upgradeplan retry", unfinished.Plan.Name))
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

// launch is how start and retry create a plan.
type launch struct {
	name          string
	dryRun, watch bool
	output        format
	// resumes is set for a plan that takes up a half-upgraded cluster.
	resumes bool
}

func (l *launch) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&l.name, "name", "", "the new plan's name (default: hvst-upgrade- and a random suffix)")
	flags.BoolVar(&l.dryRun, "dry-run", false, "have the plan checked and validated, and create nothing; with --output, print the plan")
	flags.BoolVarP(&l.watch, "watch", "w", false, "go on as status --watch")
	l.output.addFlag(command)
}

// run checks a plan and creates it. A Version that is given becomes the plan's release.
func (l *launch) run(ctx context.Context, s session, plan *v1beta1.UpgradePlan, version *v1beta1.Version) (err error) {
	plan.TypeMeta = kube.UpgradePlans.TypeMeta()
	if plan.Name = strings.TrimSpace(l.name); plan.Name == "" {
		plan.GenerateName = "hvst-upgrade-"
	} else if len(validation.IsDNS1123Subdomain(plan.Name)) > 0 {
		return fmt.Errorf("--name %q must be lower-case letters, digits, dots and hyphens", l.name)
	}
	if err := l.check(ctx, s, plan); err != nil {
		return err
	}
	if version != nil {
		plan.Spec.Version = version.Name
	}
	if l.dryRun {
		if err := s.rehearse(ctx, plan, version); err != nil {
			return err
		}
		return l.output.print(s.OutOrStdout(), plan, "This was a dry run: nothing was created.\n")
	}
	if plan, err = s.create(ctx, plan, version); err != nil {
		return err
	}
	if l.watch {
		s.say("Created plan %s.", plan.Name)
		return s.watch(ctx, plan, l.output)
	}
	return l.output.print(s.OutOrStdout(), plan, "Created plan "+plan.Name+". Follow it with:\n  kubectl upgradeplan status --watch\n")
}

func (l *launch) check(ctx context.Context, s session, plan *v1beta1.UpgradePlan) error {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	report := checks.Run(ctx, s.client, checks.Request{Plan: plan, Stage: checks.Admission})
	// As at admission, only a blocker keeps a half-upgraded cluster from its plan: the manager runs
	// the other checks again, with rights that the user may lack.
	if l.resumes {
		for i, finding := range report.Findings {
			if finding.Severity == checks.Unchecked {
				report.Findings[i].Severity = checks.Warning
			}
		}
	}
	if err := verdict(report); err != nil {
		if err := l.output.print(s.OutOrStdout(), report, describe(report)); err != nil {
			return err
		}
		return fmt.Errorf("no plan was created: %w", err)
	}
	_, err := fmt.Fprint(s.forPeople(), describe(report))
	return err
}

// rehearse has the API server judge what create would send, and store nothing.
func (s session) rehearse(ctx context.Context, plan *v1beta1.UpgradePlan, version *v1beta1.Version) (err error) {
	if version != nil {
		err = kube.IgnoreAlreadyExists(kube.ClusterVersions.In(s.client, "").TryCreate(ctx, version))
		// The webhook would miss the Version. Its other checks have just run here.
		plan = plan.DeepCopy()
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, options.SkipWebhook.Key, "true")
	}
	if err == nil {
		err = s.plans.TryCreate(ctx, plan)
	}
	if kube.IsRefusal(err) {
		return refusal(err.Error())
	}
	return err
}

func (s session) create(ctx context.Context, plan *v1beta1.UpgradePlan, version *v1beta1.Version) (_ *v1beta1.UpgradePlan, err error) {
	versions := kube.ClusterVersions.In(s.client, "")
	if version != nil {
		if version, err = versions.Create(ctx, version); kube.IgnoreAlreadyExists(err) != nil {
			return nil, fmt.Errorf("create the Version: %w", err)
		}
	}
	created, err := s.plans.Create(ctx, plan)
	if !kube.IsRefusal(err) {
		// After any other error the plan may exist all the same, and needs its Version.
		return created, err
	}
	if version != nil {
		err = errors.Join(err, versions.Delete(ctx, version.Name, version.UID))
	}
	return nil, refusal(err.Error())
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

func startCommand(cluster connection) *cobra.Command {
	var (
		flags newPlanFlags
		how   launch
	)
	command := &cobra.Command{
		Use:   "start (" + releaseUsage + ")",
		Short: "Check the cluster and start an upgrade",
		Long: `Check the cluster and start an upgrade. With a blocker it creates nothing.
With --iso it uploads the file first, and removes the upload if that fails.

It exits 0 once the plan exists, 1 with blockers, and 2 when it could not check.`,
		Example: `  kubectl upgradeplan start --version v1.8.0 --watch
  kubectl upgradeplan start --image uploaded-iso --restore-vm --pause node-3
  kubectl upgradeplan start --iso-url https://mirror.example.org/harvester.iso --checksum "$(sha512sum harvester.iso)"
  kubectl upgradeplan start --iso harvester.iso --prepare-only
  kubectl upgradeplan start --version v1.8.0 --dry-run -o yaml > upgrade.yaml`,
		RunE: cluster.run(func(ctx context.Context, s session, _ []string) error {
			plan, from, err := flags.read(ctx, s, true)
			if err != nil {
				return err
			}
			if from.file != nil && how.dryRun && how.output != "" {
				return errors.New("a manifest cannot hold a local file: for --dry-run with --output, use --iso-url, or upload the ISO and use --image")
			}
			if _, err := s.allPlans(ctx); err != nil {
				return err
			}
			if from.version != nil && from.version.Spec.ISOChecksum == "" {
				s.say("Without --checksum, the download will not be verified.")
			}
			if how.config, err = cluster.config(); err != nil {
				return err
			}
			return how.run(ctx, s, plan, from)
		}),
	}
	flags.add(command, cluster)
	how.add(command)
	return command
}

// launch is how start and retry create a plan.
type launch struct {
	name          string
	dryRun, watch bool
	output        format
	// resumes is set for a plan that takes up a half-upgraded cluster.
	resumes bool
	// config is for an upload.
	config *rest.Config
}

func (l *launch) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&l.name, "name", "", "the new plan's name (default: hvst-upgrade- and a random suffix)")
	flags.BoolVar(&l.dryRun, "dry-run", false, "have the plan checked and validated, and create nothing; with -o yaml, print it and its Version")
	flags.BoolVarP(&l.watch, "watch", "w", false, "go on as status --watch")
	l.output.addFlag(command)
}

// run checks a plan and creates it. The source is nil for a retry, whose plan names its release.
func (l *launch) run(ctx context.Context, s session, plan *v1beta1.UpgradePlan, from *source) (err error) {
	const prefix = "hvst-upgrade-"
	plan.TypeMeta = kube.UpgradePlans.TypeMeta()
	switch plan.Name = strings.TrimSpace(l.name); {
	case plan.Name == "" && l.dryRun:
		// kubectl apply needs a name.
		plan.Name = prefix + rand.String(5)
	case plan.Name == "":
		plan.GenerateName = prefix
	case len(validation.IsDNS1123Subdomain(plan.Name)) > 0:
		return fmt.Errorf("--name %q must be lower-case letters, digits, dots and hyphens", l.name)
	}
	if err := l.check(ctx, s, plan, from); err != nil {
		return err
	}
	from = cmp.Or(from, &source{})
	if from.version != nil {
		plan.Spec.Version = from.version.Name
	}
	switch {
	case from.file != nil:
		return l.upload(ctx, s, plan, from)
	case l.dryRun:
		if err := s.rehearse(ctx, plan, from.version); err != nil {
			return err
		}
		if l.output == "yaml" {
			return s.printManifests(ctx, plan, from.version)
		}
		return l.output.print(s.OutOrStdout(), plan, "This was a dry run: nothing was created.\n")
	}
	if plan, err = s.create(ctx, plan, from.version); err != nil {
		return err
	}
	return l.announce(ctx, s, plan)
}

func (l *launch) upload(ctx context.Context, s session, plan *v1beta1.UpgradePlan, from *source) (err error) {
	// A plan that would be refused is not worth gigabytes. The webhook would miss the image, and its other checks have just run here.
	trial := plan.DeepCopy()
	trial.Spec.Image = "yet-to-be-uploaded"
	metav1.SetMetaDataAnnotation(&trial.ObjectMeta, options.SkipWebhook.Key, "true")
	if err := s.rehearse(ctx, trial, nil); err != nil {
		return err
	}
	if l.dryRun {
		if err := from.verifyFile(ctx, s); err != nil {
			return err
		}
		s.say("This was a dry run: nothing was uploaded or created.")
		return nil
	}
	images := foreign.Images.In(s.client, contract.HarvesterNamespace)
	if plan, err = (upload{s, l.config, from.file, images}).createPlan(ctx, plan); err != nil {
		return err
	}
	return l.announce(ctx, s, plan)
}

func (l *launch) announce(ctx context.Context, s session, plan *v1beta1.UpgradePlan) error {
	if l.watch {
		s.say("Created plan %s.", plan.Name)
		return s.watch(ctx, plan, l.output)
	}
	return l.output.print(s.OutOrStdout(), plan, "Created plan "+plan.Name+". Follow it with:\n  kubectl upgradeplan status --watch\n")
}

// leavesWarnings reports whether the checks that can only warn are left to the webhook, which has them cached.
func (l *launch) leavesWarnings() bool { return l.resumes && !l.dryRun }

func (l *launch) check(ctx context.Context, s session, plan *v1beta1.UpgradePlan, from *source) error {
	report := s.runChecks(ctx, plan, from, l.leavesWarnings())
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

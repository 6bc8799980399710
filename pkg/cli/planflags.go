package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/window"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// planFlags describe a plan on the command line.
type planFlags struct {
	version, image string
	optionFlags
}

func (p *planFlags) add(command *cobra.Command, cluster connection) {
	flags := command.Flags()
	flags.StringVar(&p.version, "version", "", "the Version to upgrade to")
	flags.StringVar(&p.image, "image", "", "the VirtualMachineImage that holds the ISO")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("version", cluster.completing(versionNames)))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("image", cluster.completing(imageNames)))
	p.optionFlags.add(command, cluster)
}

func (p *planFlags) build(command *cobra.Command) (*v1beta1.UpgradePlan, error) {
	plan := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{Version: strings.TrimSpace(p.version), Image: strings.TrimSpace(p.image)}}
	return plan, p.apply(command, plan)
}

// optionFlags are all of a plan but its release.
type optionFlags struct {
	cluster connection

	force, restoreVM, suspendSchedules bool
	prepareOnly, skipHealthGate        bool
	preloadConcurrency                 int
	toolkitTag, maxUnavailable, window string
	patience, soak                     time.Duration
	pause, order, waive, annotations   []string
}

func (o *optionFlags) add(command *cobra.Command, cluster connection) {
	o.cluster = cluster
	flags := command.Flags()
	flags.BoolVar(&o.prepareOnly, "prepare-only", false, "download, verify, preload and inspect, and then wait for the resume command")
	flags.DurationVar(&o.soak, "soak", 0, "how long the cluster must stay healthy between two nodes, such as 10m")
	flags.BoolVar(&o.skipHealthGate, "skip-health-gate", false, "start a node even if a VM or a component has not recovered from the last")
	flags.StringSliceVar(&o.waive, "waive-volumes", nil, "more Longhorn volumes that need not keep their replicas while a node is away")
	flags.BoolVar(&o.force, "force", false, "allow a release that this one may not be upgraded to")
	flags.BoolVar(&o.restoreVM, "restore-vm", false, "stop the VMs that cannot migrate, and start them again afterwards")
	flags.BoolVar(&o.suspendSchedules, "suspend-backup-schedules", false, "suspend the backup schedules during the upgrade")
	flags.IntVar(&o.preloadConcurrency, "preload-concurrency", 0, "how many nodes load images at once; 0 is all, and -1 skips the preload")
	flags.StringVar(&o.toolkitTag, "toolkit-tag", "", "the tag of the toolkit image that runs the Jobs")
	flags.StringVar(&o.maxUnavailable, "max-unavailable", "", "how many workers may be upgraded at once, such as 3 or 25%")
	flags.StringVar(&o.window, "window", "", "when the cluster's upgrade and each node may start, such as '"+windowExample+"'")
	flags.DurationVar(&o.patience, "patience", 0, "how long a wait may last before the plan counts as stalled")
	flags.StringSliceVar(&o.pause, "pause", nil, "nodes that must wait for the resume command, or "+allNodes)
	flags.StringSliceVar(&o.order, "order", nil, "the workers to take first, in that order")
	flags.StringArrayVar(&o.annotations, "annotation", nil, "an annotation of the plan, as KEY=VALUE; may be repeated")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("pause", cluster.completing(nodeNames)))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("order", cluster.completing(nodeNames)))
}

// apply sets what was typed. The rest stays as it is, or is left to the upgrade-config setting.
func (o *optionFlags) apply(command *cobra.Command, plan *v1beta1.UpgradePlan) (err error) {
	typed, spec := command.Flags().Changed, &plan.Spec
	if typed("force") {
		spec.Force = o.force
	}
	if typed("restore-vm") {
		spec.RestoreVM = &o.restoreVM
	}
	if typed("preload-concurrency") {
		spec.ImagePreloadOption = &v1beta1.ImagePreloadOption{Concurrency: &o.preloadConcurrency}
	}
	if typed("toolkit-tag") {
		spec.Upgrade = strings.TrimSpace(o.toolkitTag)
	}
	if typed("prepare-only") {
		spec.PrepareOnly = o.prepareOnly
	}
	if typed("pause") {
		if nodeOption(spec).PauseNodes, err = o.nodesToPause(command.Context()); err != nil {
			return err
		}
	}
	if typed("order") {
		nodeOption(spec).Order = typedOrder(o.order)
	}
	if typed("soak") {
		if nodeOption(spec).Soak, err = soakOf(o.soak); err != nil {
			return err
		}
	}
	if typed("max-unavailable") {
		if nodeOption(spec).MaxUnavailable, err = parseMaxUnavailable(o.maxUnavailable); err != nil {
			return err
		}
	}
	if typed("window") {
		if nodeOption(spec).Window, err = parseWindow(o.window); err != nil {
			return err
		}
	}
	return o.annotate(typed, &plan.ObjectMeta)
}

// allNodes stands for every node. In --pause it does so even if a node has that name, which node/all then means.
const allNodes = "all"

func (o *optionFlags) nodesToPause(ctx context.Context) ([]string, error) {
	words := textutil.Words(strings.ToLower(strings.Join(o.pause, ",")))
	if !slices.Contains(words, allNodes) {
		return sets.List(typedNodes(words)), nil
	}
	client, err := o.cluster.client()
	if err != nil {
		return nil, err
	}
	nodes, err := nodeNames(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	return sets.List(nodes.Union(typedNodes(words).Delete(allNodes))), nil
}

func soakOf(soak time.Duration) (*metav1.Duration, error) {
	switch {
	case soak < 0 || soak%time.Second != 0:
		return nil, fmt.Errorf("--soak %s must be whole seconds, minutes or hours, such as 10m, or 0 for none", soak)
	case soak == 0:
		return nil, nil
	}
	return &metav1.Duration{Duration: soak}, nil
}

// addToList adds names to those that an annotation lists. With none, it removes the annotation.
func addToList(plan *metav1.ObjectMeta, key string, typed []string) {
	names := textutil.Words(strings.Join(typed, ","))
	if len(names) == 0 {
		delete(plan.Annotations, key)
		return
	}
	all := textutil.Words(strings.ToLower(plan.Annotations[key] + "," + strings.Join(names, ",")))
	metav1.SetMetaDataAnnotation(plan, key, strings.Join(sets.List(sets.New(all...)), ","))
}

func (o *optionFlags) annotate(typed func(flag string) bool, plan *metav1.ObjectMeta) error {
	if typed("skip-health-gate") {
		metav1.SetMetaDataAnnotation(plan, contract.SkipHealthGateAnnotation, strconv.FormatBool(o.skipHealthGate))
	}
	if typed("waive-volumes") {
		addToList(plan, contract.WaiveVolumesAnnotation, o.waive)
	}
	if typed("suspend-backup-schedules") {
		metav1.SetMetaDataAnnotation(plan, contract.SuspendSchedulesAnnotation, strconv.FormatBool(o.suspendSchedules))
	}
	if typed("patience") {
		if o.patience <= 0 {
			return errors.New("--patience must be a positive duration, such as 2h")
		}
		metav1.SetMetaDataAnnotation(plan, contract.PatienceAnnotation, o.patience.String())
	}
	for _, annotation := range o.annotations {
		key, value, found := strings.Cut(annotation, "=")
		if !found || !strings.Contains(key, "/") {
			return fmt.Errorf("--annotation %q must be KEY=VALUE, with the key's whole name", annotation)
		}
		metav1.SetMetaDataAnnotation(plan, strings.TrimSpace(key), value)
	}
	return nil
}

func nodeOption(spec *v1beta1.UpgradePlanSpec) *v1beta1.NodeUpgradeOption {
	spec.NodeUpgradeOption = cmp.Or(spec.NodeUpgradeOption, &v1beta1.NodeUpgradeOption{})
	return spec.NodeUpgradeOption
}

func parseMaxUnavailable(text string) (*intstr.IntOrString, error) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 32)
	if err != nil || number < 1 || isPercent && number > 100 {
		return nil, fmt.Errorf("--max-unavailable %q must be a number from 1, or a percentage from 1%% to 100%%", text)
	}
	value := intstr.FromInt32(int32(number))
	if isPercent {
		value = intstr.FromString(fmt.Sprint(number, "%"))
	}
	return &value, nil
}

const windowExample = "Mon-Fri 22:00-04:00 Europe/Berlin"

var windowParts = regexp.MustCompile(`^(\D*?)\s*(\d\d?:\d\d)\s*[-–]\s*(\d\d?:\d\d)(?:\s+(\S+))?$`)

var dash = regexp.MustCompile(`\s*[-–]\s*`)

// parseWindow reads "[DAYS] START-END [ZONE]". An empty text is no window.
func parseWindow(text string) (*v1beta1.MaintenanceWindow, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	parts := windowParts.FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("--window %q must be [DAYS] START-END [ZONE], such as %q", text, windowExample)
	}
	spec := v1beta1.MaintenanceWindow{Days: textutil.Words(dash.ReplaceAllString(parts[1], "-")), Start: parts[2], End: parts[3], TimeZone: parts[4]}
	if _, err := window.Parse(spec); err != nil {
		return nil, fmt.Errorf("--window: %w", err)
	}
	return &spec, nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

var (
	errNoPlan = errors.New("there is no UpgradePlan; kubectl upgradeplan start creates one")
	errNoKind = errors.New("the cluster has no UpgradePlan kind: install the upgrade manager, or check --context")
)

// session is one run of a subcommand against the cluster.
type session struct {
	*cobra.Command
	client *kube.Client
	plans  kube.Resource[v1beta1.UpgradePlan]
}

func (c connection) run(work func(ctx context.Context, s session, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		client, err := c.client()
		if err != nil {
			return err
		}
		return work(command.Context(), session{command, client, kube.UpgradePlans.In(client, "")}, args)
	}
}

// forPeople is stdout, or with --output stderr, out of the document's way.
func (s session) forPeople() io.Writer {
	if s.Flags().Changed("output") {
		return s.ErrOrStderr()
	}
	return s.OutOrStdout()
}

// say writes a paragraph for people.
func (s session) say(format string, args ...any) {
	fmt.Fprint(s.forPeople(), wrap("", fmt.Sprintf(format, args...)))
}

// allPlans lists the plans, oldest first.
func (s session) allPlans(ctx context.Context) ([]*v1beta1.UpgradePlan, error) {
	plans, err := s.plans.List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, errNoKind
	case err != nil:
		return nil, fmt.Errorf("cannot read the cluster's plans: %w", err)
	}
	slices.SortFunc(plans, kube.ByAge)
	return plans, nil
}

// findPlan returns the plan of the name in args, or else the current one.
func (s session) findPlan(ctx context.Context, args []string) (*v1beta1.UpgradePlan, error) {
	plans, err := s.allPlans(ctx)
	if err != nil {
		return nil, err
	}
	return choosePlan(plans, args)
}

// editPlan changes the plan that findPlan finds, unless another has taken its name meanwhile.
func (s session) editPlan(ctx context.Context, args []string, change func(*v1beta1.UpgradePlan) error) (*v1beta1.UpgradePlan, error) {
	chosen, err := s.findPlan(ctx, args)
	if err != nil {
		return nil, err
	}
	var unchangeable error
	plan, err := s.plans.Edit(ctx, chosen.Name, func(plan *v1beta1.UpgradePlan) error {
		if plan.UID != chosen.UID {
			return refusal("plan " + chosen.Name + " has just been replaced by another of that name")
		}
		unchangeable = change(plan)
		return unchangeable
	})
	if unchangeable == nil && kube.IsRefusal(err) {
		return nil, refusal(err.Error())
	}
	return plan, err
}

func choosePlan(plans []*v1beta1.UpgradePlan, args []string) (*v1beta1.UpgradePlan, error) {
	current := progress.Current(plans)
	switch {
	case current == nil:
		return nil, errNoPlan
	case len(args) == 0:
		return current, nil
	}
	name := withoutKind(args[0], "upgradeplan", "upgradeplans", "up", "ups")
	if i := slices.IndexFunc(plans, func(plan *v1beta1.UpgradePlan) bool { return plan.Name == name }); i >= 0 {
		return plans[i], nil
	}
	return nil, fmt.Errorf("there is no plan %q; the current one is %s, and kubectl upgradeplan history lists all", args[0], current.Name)
}

// reread returns a plan as it is now, or nil if it is gone. It lists, because a Get cannot tell a
// deleted plan from an API server that has just started and does not serve the kind yet.
func (s session) reread(ctx context.Context, plan *v1beta1.UpgradePlan) (*v1beta1.UpgradePlan, error) {
	found, err := s.plans.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + plan.Name})
	if err != nil || len(found) == 0 || found[0].UID != plan.UID {
		return nil, err
	}
	return found[0], nil
}

func childrenOf(plan *v1beta1.UpgradePlan) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: contract.PlanLabel + "=" + contract.LabelValue(plan.Name)}
}

// withoutKind tidies a name, which may come with its kind, as kubectl's -o name prints it.
func withoutKind(typed string, kinds ...string) string {
	typed = strings.ToLower(strings.TrimSpace(typed))
	resource, name, found := strings.Cut(typed, "/")
	if kind, _, _ := strings.Cut(resource, "."); found && slices.Contains(kinds, kind) {
		return name
	}
	return typed
}

func typedNodes(args []string) sets.Set[string] { return sets.New(typedOrder(args)...) }

// typedOrder returns the names of nodes, as they are typed or as kubectl prints them.
func typedOrder(args []string) (nodes []string) {
	for _, word := range textutil.Words(strings.Join(args, " ")) {
		nodes = append(nodes, withoutKind(word, "node", "nodes", "no"))
	}
	return nodes
}

func unknownNodes(unknown, known sets.Set[string]) error {
	return fmt.Errorf("there is no node %s; the nodes are %s", some(unknown), some(known))
}

func some(names sets.Set[string]) string { return textutil.List(sets.List(names), 10) }

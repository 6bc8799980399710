package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// Plugin is the program behind kubectl upgradeplan.
const Plugin = "kubectl-upgradeplan"

type window struct {
	Start string `json:"start"`
	End   string `json:"end"`
}

// closedWindow opens long after any run has ended.
func closedWindow() *window {
	opens := time.Now().UTC().Add(12 * time.Hour)
	return &window{opens.Format("15:00"), opens.Add(time.Hour).Format("15:00")}
}

func (o *Operator) planChoices(v *view, dice *rand.Rand) []choice {
	p := &v.plan
	if p.Name == "" || p.failed() {
		return []choice{{weight: 30, cost: 1, acts: []act{o.tryAgain(p, o.retryFlags(p, dice)...)}}}
	}
	if !p.running() {
		return []choice{{weight: 2, cost: 1, acts: o.deleteJobs(v)}}
	}
	var pauses, resumes []act
	for _, node := range o.opts.Nodes {
		if slices.Contains(p.pausedNodes(), node) {
			resumes = append(resumes, o.plugin("resume", node))
		} else if slices.Contains(p.unfinished(o.opts.Nodes), node) {
			pauses = append(pauses, o.plugin("pause", node), o.pauseByPatch(p, node))
		}
	}
	if p.Status.Orders.Paused {
		resumes = append(resumes, o.plugin("resume"))
	} else {
		pauses = append(pauses, o.plugin("pause"))
	}
	turnWindow := choice{weight: 2, cost: 1, acts: []act{o.setWindow(p, closedWindow())}}
	if p.Spec.Option.Window != nil {
		turnWindow = choice{weight: 10, cost: 1, acts: []act{o.setWindow(p, nil)}}
	}
	return []choice{
		{weight: 2, cost: 1, acts: pauses},
		{weight: 10, cost: 1, acts: resumes},
		turnWindow,
		// The retry that must follow takes as long as several acts.
		{weight: 5, cost: 3, acts: []act{o.plugin("abort", "--wait=false")}},
		{weight: 1, cost: 1, acts: []act{o.submit("apply", p.Name, nil), o.submit("apply", p.Name, p)}},
		{weight: 2, cost: 1, acts: []act{o.submit("replace", p.Name, nil), o.submit("replace", p.Name, p)}},
		{weight: 3, cost: 1, acts: o.deleteJobs(v)},
	}
}

func (o *Operator) planChores(v *view) (chores []act) {
	p := &v.plan
	if p.Name == "" || p.failed() {
		return []act{o.tryAgain(p, "--pause=", "--window=")}
	}
	if p.running() && len(p.pausedNodes()) > 0 {
		chores = append(chores, o.plugin("resume", "--all"))
	}
	if p.running() && p.Status.Orders.Paused {
		chores = append(chores, o.plugin("resume"))
	}
	if p.running() && p.Spec.Option.Window != nil {
		chores = append(chores, o.setWindow(p, nil))
	}
	return chores
}

func (o *Operator) plugin(args ...string) act {
	return act{"kubectl upgradeplan " + strings.Join(args, " "), func(ctx context.Context) error {
		return o.opts.Run(ctx, Plugin, args...)
	}}
}

func (o *Operator) retryFlags(failed *plan, dice *rand.Rand) []string {
	switch left, draw := failed.unfinished(o.opts.Nodes), dice.IntN(4); {
	case draw == 0 && len(left) > 0:
		// All of them, so that the node that was in mid-turn is one.
		return []string{"--pause=" + strings.Join(left, ",")}
	case draw == 1:
		closed := closedWindow()
		return []string{"--window=" + closed.Start + "-" + closed.End}
	}
	return nil
}

// tryAgain retries. It starts afresh if the plan is gone, or if retry refuses and there is nothing to resume.
func (o *Operator) tryAgain(failed *plan, flags ...string) act {
	name := fmt.Sprintf("%s-%d", o.planNames[0], len(o.planNames)+1)
	first := o.plugin(append([]string{"retry", "--name=" + name}, flags...)...)
	afresh := o.submit("create", name, nil)
	if failed.Name == "" {
		first = afresh
	}
	return act{first.what, func(ctx context.Context) error {
		o.planNames = append(o.planNames, name)
		refusal := first.do(ctx)
		if refusal == nil || failed.Name == "" {
			return refusal
		}
		if unfinished, err := o.readRecord(ctx); err == nil && unfinished == nil {
			o.opts.Logf("is answered: %v", refusal)
			o.perform(ctx, afresh)
			return nil
		}
		return refusal
	}}
}

// submit gives kubectl the plan as its author wrote it, or with the pauses and the window of a live plan added.
func (o *Operator) submit(verb, name string, live *plan) act {
	file, what := name+".yaml", "as first written"
	if live != nil {
		what = "with its present pauses and window"
	}
	return act{fmt.Sprintf("kubectl %s -f %s, %s", verb, file, what), func(ctx context.Context) error {
		manifest := o.opts.Plan.DeepCopy()
		manifest.SetName(name)
		if live != nil {
			option, _, _ := unstructured.NestedMap(manifest.Object, "spec", "nodeUpgradeOption")
			holds, _ := json.Marshal(live.Spec.Option) // It was JSON a moment ago.
			if err := json.Unmarshal(holds, &option); err != nil {
				return err
			}
			if err := unstructured.SetNestedMap(manifest.Object, option, "spec", "nodeUpgradeOption"); err != nil {
				return err
			}
		}
		content, err := yaml.Marshal(manifest)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(o.opts.Dir, file), content, 0o600); err != nil {
			return err
		}
		return o.opts.Run(ctx, "kubectl", verb, "-f", file)
	}}
}

// setWindow removes the window if given none.
func (o *Operator) setWindow(p *plan, to *window) act {
	if to == nil {
		return o.setOption("open the window", p, "window", nil)
	}
	return o.setOption("close the window", p, "window", to)
}

// pauseByPatch also reaches a node that has started, which the plugin leaves out.
func (o *Operator) pauseByPatch(p *plan, node string) act {
	return o.setOption("add "+node+" to pauseNodes", p, "pauseNodes", append(slices.Clone(p.Spec.Option.PauseNodes), node))
}

func (o *Operator) setOption(what string, p *plan, key string, value any) act {
	return act{what, func(ctx context.Context) error {
		option, err := json.Marshal(map[string]any{key: value})
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"spec":{"nodeUpgradeOption":%s}}`, option)
		_, err = o.opts.Dynamic.Resource(plans).Patch(ctx, p.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}}
}

// deleteJobs favours the Jobs that are at work.
func (o *Operator) deleteJobs(v *view) (acts []act) {
	for _, job := range v.jobs {
		deletion := act{"delete Job " + job.Name, func(ctx context.Context) error {
			asKubectl := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
			return o.opts.Client.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, asKubectl)
		}}
		acts = append(acts, deletion)
		if atWork(job) {
			acts = append(acts, slices.Repeat([]act{deletion}, 2*len(v.jobs))...)
		}
	}
	return acts
}

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// rig breaks a cluster in ways that it can repair, so that one sandbox serves every check.
type rig struct {
	*cluster
	t       *testing.T
	repairs []func()
}

// broken runs a subtest whose changes through the rig are undone at its end.
func (c *cluster) broken(t *testing.T, name string, run func(t *testing.T, r *rig)) {
	t.Run(name, func(t *testing.T) {
		r := &rig{cluster: c, t: t}
		defer func() {
			for _, repair := range slices.Backward(r.repairs) {
				repair()
			}
		}()
		run(t, r)
	})
}

func (r *rig) later(repair func()) { r.repairs = append(r.repairs, repair) }

// add creates an object, status and all. Its content is given as for flow.
func (r *rig) add(k kind, name, format string, args ...any) {
	r.t.Helper()
	r.create(r.t, k, name, format, args...)
	r.later(func() {
		if r.find(r.t, k, name) != nil {
			require.NoError(r.t, r.resource(k).Delete(r.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
		}
	})
	var content map[string]json.RawMessage
	require.NoError(r.t, json.Unmarshal(flow(r.t, format, args...), &content))
	if status := content["status"]; status != nil {
		r.merge(k, name, fmt.Appendf(nil, `{"status":%s}`, status))
	}
}

// alter merges content into an object and its status.
func (r *rig) alter(k kind, name, format string, args ...any) {
	r.t.Helper()
	before, err := json.Marshal(r.find(r.t, k, name))
	require.NoError(r.t, err)
	change := flow(r.t, format, args...)
	after, err := jsonpatch.MergePatch(before, change)
	require.NoError(r.t, err)
	reverse, err := jsonpatch.CreateMergePatch(after, before)
	require.NoError(r.t, err)
	r.merge(k, name, change)
	r.later(func() { r.merge(k, name, reverse) })
}

func (r *rig) merge(k kind, name string, patch []byte) {
	r.t.Helper()
	_, err := r.resource(k).Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(r.t, err)
	if !strings.Contains(string(patch), `"status":`) {
		return
	}
	// Not every kind has the subresource.
	if _, err := r.resource(k).Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); !apierrors.IsNotFound(err) {
		require.NoError(r.t, err)
	}
}

// set gives one of Harvester's settings a value.
func (r *rig) set(name, value string) {
	r.t.Helper()
	if r.find(r.t, settings, name) == nil {
		r.add(settings, name, `value: %q`, value)
	} else {
		r.alter(settings, name, `value: %q`, value)
	}
}

// hide removes an object for the time being.
func (r *rig) hide(k kind, name string) {
	r.t.Helper()
	object := r.find(r.t, k, name)
	r.remove(r.t, k, name)
	r.later(func() {
		for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		_, err := r.resource(k).Create(r.t.Context(), object, metav1.CreateOptions{})
		require.NoError(r.t, err)
		if k.name == "DaemonSet" {
			// Its pods went with it. The old status would hide that only until its controller looks.
			ready, _, _ := unstructured.NestedInt64(object.Object, "status", "numberReady")
			r.awaitField(r.t, k, name, "status.numberReady", strconv.FormatInt(ready, 10))
			return
		}
		content, err := json.Marshal(object)
		require.NoError(r.t, err)
		r.merge(k, name, content)
	})
}

// hideKind removes a CRD for the time being. The API server follows each change from a cache.
func (r *rig) hideKind(k kind) {
	r.t.Helper()
	awaitServed := func(wanted bool) {
		r.await(r.t, "the API server to follow the CRD of "+k.name, func() error {
			_, err := r.resource(k).List(r.t.Context(), everything)
			switch {
			case wanted:
				return err
			case err == nil:
				return errors.New("the kind is still served")
			case apierrors.IsNotFound(err):
				return nil
			}
			return err
		})
	}
	r.later(func() { awaitServed(true) })
	r.hide(definitions, k.resource().GroupResource().String())
	awaitServed(false)
}

// candidate is a plan that is only tried. Its parts are the insides of YAML flow mappings.
type candidate struct{ spec, annotations string }

const usualSpec = "version: v1.8.0"

func (p candidate) content() string {
	spec := p.spec
	if !strings.Contains(spec, "version:") && !strings.Contains(spec, "image:") {
		spec = usualSpec + ", " + spec
	}
	return fmt.Sprintf(`metadata: {name: candidate, annotations: {%s}}, spec: {%s}`, p.annotations, spec)
}

func (p candidate) manifest() string {
	return "{apiVersion: " + plans.apiVersion + ", kind: UpgradePlan, " + p.content() + "}"
}

// answer is what admission said, with one finding in each entry.
type answer struct{ blockers, warnings []string }

// about keeps the findings of one check.
func (a answer) about(check string) answer {
	keep := func(findings []string) []string {
		return slices.DeleteFunc(slices.Clone(findings), func(finding string) bool {
			return !strings.HasPrefix(finding, "["+check+"]") && !strings.HasPrefix(finding, "["+check+",")
		})
	}
	return answer{keep(a.blockers), keep(a.warnings)}
}

func (a answer) clear() bool { return len(a.blockers)+len(a.warnings) == 0 }

// admit tries a plan in a dry run.
func (c *cluster) admit(t *testing.T, plan candidate) (a answer, err error) {
	t.Helper()
	result := c.client.Discovery().RESTClient().Post().AbsPath("/apis", plans.apiVersion, "upgradeplans").Param("dryRun", "All").
		SetHeader("Content-Type", "application/yaml").Body([]byte(plan.manifest())).Do(t.Context())
	for _, warning := range result.Warnings() {
		a.warnings = append(a.warnings, warning.Text)
	}
	if err = result.Error(); !apierrors.IsInvalid(err) {
		return a, err
	}
	for _, cause := range err.(apierrors.APIStatus).Status().Details.Causes {
		a.blockers = append(a.blockers, cause.Message)
	}
	return a, nil
}

func (c *cluster) mustAdmit(t *testing.T, plan candidate) answer {
	t.Helper()
	a, err := c.admit(t, plan)
	require.NoError(t, err)
	return a
}

// awaitClear waits until admission has nothing to say, as taints and pods follow a repair with a delay.
func (c *cluster) awaitClear(t *testing.T) {
	t.Helper()
	const usual = 50
	tries := 0
	c.await(t, "a cluster with no finding", func() error {
		a, err := c.admit(t, candidate{})
		if err == nil && !a.clear() {
			err = fmt.Errorf("%q", a)
		}
		if tries++; tries == usual {
			t.Logf("the cluster is slow to clear: %v", err)
		}
		return err
	})
}

// plugin runs `kubectl upgradeplan`, and gives its output and exit code.
func (c *cluster) plugin(t *testing.T, args ...string) (string, int) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Program(t, "kubectl"), append([]string{"upgradeplan"}, args...)...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig(), "PATH="+testenv.Binaries(t)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	output, err := command.CombinedOutput()
	require.NotNil(t, command.ProcessState, err)
	return string(output), command.ProcessState.ExitCode()
}

// checkReport is the output of `check -o json`.
type checkReport struct {
	Findings []struct {
		Check, Severity, Message, Remedy, Override string
		Object                                     struct{ Kind string }
	}
	Passed, Skipped []string
}

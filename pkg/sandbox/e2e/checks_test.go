package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
)

var (
	leases         = kind{"coordination.k8s.io/v1", "Lease", harvesterSystem}
	definitions    = kind{"apiextensions.k8s.io/v1", "CustomResourceDefinition", ""}
	admissionRules = kind{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ""}
)

// TestChecks breaks one cluster in every way that the checks know, and tries every guard on it.
func TestChecks(t *testing.T) {
	c := startInert(t)
	_, err := c.resource(versions).Create(t.Context(), c.Version(), metav1.CreateOptions{})
	require.NoError(t, err)
	c.withholdLease(t)

	var allChecks []string
	stage(t, "a healthy cluster passes every check", func(t *testing.T) {
		c.awaitClear(t)
		report := c.checkReport(t, 0, "--version", "v1.8.0")
		require.Empty(t, report.Findings)
		require.Empty(t, report.Skipped)
		// Only the plugin reads the ISO, and its own tests trip that check.
		require.Contains(t, report.Passed, "iso")
		allChecks = slices.DeleteFunc(report.Passed, func(check string) bool { return check == "iso" })
	})
	t.Run("each check", func(t *testing.T) {
		faults := slices.Concat(planFaults, nodeFaults, rancherFaults, chartFaults, componentFaults, storageFaults, vmFaults)
		for _, f := range faults {
			c.broken(t, f.check+"/"+f.name, f.test)
			c.awaitClear(t)
		}
		for _, check := range allChecks {
			assert.True(t, slices.ContainsFunc(faults, func(f fault) bool { return f.check == check && f.blocker+f.warning != "" }), "nothing trips %s", check)
		}
	})
	c.broken(t, "six problems come in one answer", testSixProblems)
	c.broken(t, "a plan that resumes is only warned", testResumeIsLenient)
	t.Run("deleting a plan", func(t *testing.T) { testPlanDeletion(t, c) })
	c.broken(t, "editing a plan", testPlanEdits)
	c.broken(t, "guards on other kinds", testGuards)
	t.Run("helm upgrade keeps the certificate", func(t *testing.T) { testCertificateIsKept(t, c) })
	c.broken(t, "a stopped manager locks nothing", testStoppedManager)

	c.remove(t, leases, managerName)
	c.awaitClear(t)
	c.broken(t, "Initialize refuses what admission would have", testInitialize)
	t.Run("the plugin needs no manager", func(t *testing.T) { testPluginAlone(t, c) })
	assert.Empty(t, c.Refusals(), "the chart grants all that the checks read")
}

// startInert runs a sandbox whose neighbours heal nothing. The test forges plans and records and
// removes CRDs, so what the judge makes of it means nothing.
func startInert(t *testing.T) *cluster {
	testenv.Program(t, "kubectl")
	c := prepare(t, `{from: v1.7.1, release: {harvester: v1.8.0}}`)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var err error
	c.Sandbox, err = sandbox.Start(ctx, sandbox.Options{Dir: c.dir, BinDir: testenv.Binaries(t), Scenario: c.scenario, Without: neighbours.Names()})
	require.NoError(t, err)
	t.Cleanup(func() {
		c.describeIfFailed(t)
		_, err := c.Stop()
		assert.NoError(t, err)
	})
	c.connect(t, c.Config())
	return c
}

// withholdLease leaves the manager serving the webhook, but acting on no plan.
func (c *cluster) withholdLease(t *testing.T) {
	c.await(t, "the manager to lead", func() error {
		_, err := c.resource(leases).Get(t.Context(), managerName, metav1.GetOptions{})
		return err
	})
	// A leader frees the Lease as it stops, whoever holds it by then.
	c.stopManager(t)
	c.patch(t, leases, managerName, `spec: {holderIdentity: test, leaseDurationSeconds: 86400}`)
	c.patch(t, deployments, managerDeployment, `spec: {replicas: 1}`)
}

func (c *cluster) stopManager(t *testing.T) {
	c.patch(t, deployments, managerDeployment, `spec: {replicas: 0}`)
	c.await(t, "the manager to stop", func() error {
		if pods := c.names(t, defaultPods.in(harvesterSystem), "app.kubernetes.io/name="+managerName); len(pods) > 0 {
			return fmt.Errorf("it has the pods %v", pods)
		}
		return nil
	})
}

func (c *cluster) checkReport(t *testing.T, wantCode int, args ...string) (report checkReport) {
	t.Helper()
	output, code := c.plugin(t, append([]string{"check", "-o", "json"}, args...)...)
	require.Equal(t, wantCode, code, output)
	require.NoError(t, json.Unmarshal([]byte(output), &report), output)
	return report
}

func (f fault) test(t *testing.T, r *rig) {
	if f.cause != nil {
		f.cause(r)
	}
	// Pod Security reads namespaces from a cache; everything else is live.
	if f.check == "pod-security" {
		r.await(t, "the namespace's label to count", func() error {
			if r.mustAdmit(t, f.plan).clear() {
				return fmt.Errorf("%s finds nothing", f.check)
			}
			return nil
		})
	}
	found := r.mustAdmit(t, f.plan).about(f.check)
	switch {
	case f.blocker != "":
		assert.Contains(t, strings.Join(found.blockers, "\n"), f.blocker)
	case f.warning != "":
		assert.Contains(t, strings.Join(found.warnings, "\n"), f.warning)
		assert.Empty(t, found.blockers)
	default:
		assert.True(t, found.clear(), "%q", found)
	}
	for _, finding := range slices.Concat(found.blockers, found.warnings) {
		assert.Regexp(t, `^\[[a-z-]+, \w.*\] \S.*\. Remedy: \S`, finding, "a finding names its object, reason and remedy")
	}
	for _, override := range f.overrides {
		overridden := r.mustAdmit(t, override)
		assert.Empty(t, overridden.blockers, "%+v", override)
		if f.warning != "" {
			assert.Empty(t, overridden.about(f.check).warnings, "%+v", override)
		}
	}
}

// causeSixProblems gives a part of each one's message.
func causeSixProblems(r *rig) []string {
	r.alter(nodes, "node-3", `spec: {unschedulable: true}`)
	r.alter(capiClusters, "local", `spec: {paused: true}`)
	r.add(backupSchedules, "hourly", scheduleSpec)
	addingVolume("data", 3, "attached", "degraded", "Running")(r)
	fillingDisk(r)
	pinningVM(r)
	return []string{"is unschedulable", "spec.paused", "default/hourly", "default/data-claim", "storage space", "default/vm-1"}
}

func testSixProblems(t *testing.T, r *rig) {
	problems := causeSixProblems(r)
	r.set("upgrade-config", `{"imagePreloadOption":{"strategy":{"type":"skip"}},"mode":"manual"}`)
	// The judge and the stand-ins write when they like, so writes are told apart by their author.
	byManager, byAdmin := r.ManagerWrites(), r.AdminWrites()

	for _, mode := range []string{"--dry-run=none", "--dry-run=server"} {
		output, err := r.tryKubectl(t, "---\n"+candidate{}.manifest(), "create", mode, "-f", "-")
		assert.Error(t, err)
		assert.Contains(t, output, "Warning: [upgrade-config, Setting upgrade-config] the setting has the key")
		assert.Equal(t, len(problems), strings.Count(output, "\n* spec"), output)
		for _, problem := range problems {
			assert.Contains(t, output, problem)
		}
	}

	text, code := r.plugin(t, "check", "--version", "1.8.0")
	assert.Equal(t, 1, code)
	assert.Contains(t, text, "6 blockers, 1 warning.")
	for _, problem := range problems {
		assert.Contains(t, strings.Join(strings.Fields(text), " "), problem)
	}
	for line := range strings.Lines(text) {
		if !strings.Contains(line, " kubectl ") {
			assert.LessOrEqual(t, len(strings.TrimSpace(line)), 80, line)
		}
	}
	assert.Contains(t, text, `kubectl patch clusters.cluster.x-k8s.io -n fleet-local local --type merge -p '{"spec":{"paused":false}}'`+"\n", "a command is never wrapped")
	t.Log("\n" + text)

	report, admitted := r.checkReport(t, 1, "--version", "v1.8.0"), r.mustAdmit(t, candidate{})
	require.Len(t, report.Findings, len(problems)+1)
	for _, finding := range report.Findings {
		assert.Contains(t, strings.Join(slices.Concat(admitted.blockers, admitted.warnings), "\n"), strings.TrimSuffix(finding.Message, "."))
	}
	var fromYAML checkReport
	text, _ = r.plugin(t, "check", "--version", "v1.8.0", "-o", "yaml")
	require.NoError(t, yaml.Unmarshal([]byte(text), &fromYAML))
	assert.Equal(t, report, fromYAML)
	overridden := r.checkReport(t, 1, "--restore-vm", "--annotation", ours+"waive-volumes=data")
	assert.Contains(t, overridden.Passed, "volume-health")
	assert.Contains(t, fmt.Sprint(overridden.Findings), "vm-migration Warning")

	for _, skipping := range spelled("skip-webhook", "skipWebhook", "TRUE") {
		assert.Empty(t, r.mustAdmit(t, skipping).blockers)
	}
	assert.Equal(t, byManager, r.ManagerWrites(), "admission has written")
	assert.Equal(t, byAdmin+1, r.AdminWrites(), "check must add no write to kubectl's one refused create")
	assert.Empty(t, r.names(t, plans, ""))
}

func testResumeIsLenient(t *testing.T, r *rig) {
	causeSixProblems(r)
	r.hide(versions, "v1.8.0")
	addingAPIServer(5)(r)
	r.addPlan("failed", "Failed")
	r.addRecord("failed", "v1.8.0", true)
	found := r.mustAdmit(t, candidate{})
	assert.Equal(t, found.about("backup-schedules").blockers, found.blockers)
	for _, check := range []string{"nodes", "cluster-api", "volume-health", "disk-space", "vm-migration"} {
		assert.NotEmpty(t, found.about(check).warnings, check)
	}
	assert.Contains(t, fmt.Sprint(found.about("disk-space").warnings), "remove no image")
	assert.Contains(t, fmt.Sprint(found.about("certificates").warnings), "finish the upgrade before any rotation")
}

func testInitialize(t *testing.T, r *rig) {
	problems := causeSixProblems(r)
	addingAPIServer(5)(r)
	r.create(t, plans, "skipping", `metadata: {annotations: {%sskipWebhook: "true"}}, spec: {%s}`, builtIn, usualSpec)
	message := r.awaitFailure(t, "skipping", "storage space").condition("Degraded").Message
	assert.Contains(t, message, "Please rotate RKE2 certificates")
	assert.NotContains(t, message, "unschedulable")

	r.remove(t, admissionRules, managerName)
	r.await(t, "admission to end", func() error { return r.tryCreate(t, plans, "unchecked", `spec: {%s}`, usualSpec) })
	message = r.awaitFailure(t, "unchecked", "storage space").condition("Degraded").Message
	for _, problem := range problems {
		assert.Contains(t, message, problem)
	}
	assert.Nil(t, r.find(t, configMaps, recordName))
	assert.Empty(t, r.names(t, images, ours+"upgrade-plan"))
	assert.Positive(t, r.ManagerWrites(), "the count that cleared admission is blind")

	// A plan's finalizer goes after its last status. One that outlived the manager would hold the CRD for ever.
	r.remove(t, plans, "skipping")
	r.remove(t, plans, "unchecked")
}

func testPluginAlone(t *testing.T, c *cluster) {
	c.stopManager(t)
	// The sandbox reads the plans as it stops, so their CRD comes back.
	c.broken(t, "or its CRDs", func(t *testing.T, r *rig) {
		r.hideKind(plans)
		r.hideKind(clusterVersions)
		exits := func(want int, text string, args ...string) {
			t.Helper()
			output, code := c.plugin(t, args...)
			assert.Equal(t, want, code, output)
			assert.Contains(t, strings.Join(strings.Fields(output), " "), text)
		}
		exits(0, "Ready to upgrade.", "check", "--version", "v1.8.0")
		exits(0, "Skipped: release", "check")
		exits(0, "version", "--version")
		exits(1, `"v9" names no Version`, "check", "--version", "v9")
		exits(2, "must be json or yaml", "check", "-o", "xml")

		failing := httptest.NewServer(http.NotFoundHandler())
		defer failing.Close()
		exits(2, "cannot reach the cluster", "check", "--server", failing.URL)
		r.hideKind(backupSchedules)
		exits(2, "UNCHECKED backup-schedules Problem the check could not run", "check")
	})
}

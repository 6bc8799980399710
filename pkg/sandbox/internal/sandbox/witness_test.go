package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// The test plays a Job that ignores an abort, since the real ones give the judge nothing to find.
func TestTheJudgeHearsWhatAJobReadsAndDoes(t *testing.T) {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "helm"} {
		testenv.Program(t, program)
	}
	ctx := t.Context()
	described, err := scenario.Parse([]byte(`{nodes: [{}], vms: [{name: stopped}, {name: forgotten}]}`), 0)
	require.NoError(t, err)
	s, err := Start(ctx, Options{Dir: t.TempDir(), BinDir: testenv.Binaries(t), Scenario: described, Without: []string{managerPart, "planner"}})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = s.Stop() })

	send := func(client kubernetes.Interface, request, body string, args ...any) (reply metav1.PartialObjectMetadata) {
		method, path, _ := strings.Cut(request, " ")
		format := "application/json"
		if method == "PATCH" {
			format = "application/merge-patch+json"
		}
		raw, err := client.Discovery().RESTClient().Verb(method).AbsPath(path).SetHeader("Content-Type", format).Body(fmt.Appendf(nil, body, args...)).DoRaw(ctx)
		require.NoError(t, err, "%s: %s", request, raw)
		_ = json.Unmarshal(raw, &reply) // a stop has no reply
		return reply
	}
	const plans, ours = "/apis/management.harvesterhci.io/v1beta1/upgradeplans", "/api/v1/namespaces/harvester-system/"
	plan := send(s.client, "POST "+plans, `{"apiVersion":"management.harvesterhci.io/v1beta1","kind":"UpgradePlan","metadata":{"name":"up"},"spec":{"version":"v1.8.0"}}`)
	send(s.client, "POST "+ours+"configmaps", `{"metadata":{"name":"harvester-upgrade-record"},"data":{"record.json":%q}}`,
		fmt.Sprintf(`{"id":"1","plan":{"name":"up","uid":%q},"nodes":{"node-1":{"state":"SingleNodeUpgrading"}},"stoppedVMs":{"node-1":["default/stopped"]}}`, plan.UID))
	pod := send(s.client, "POST "+ours+"pods", `{"metadata":{"name":"job"},
		"spec":{"nodeName":"node-1","serviceAccountName":"harvester-upgrade-node","containers":[{"name":"apply","image":"other"}]}}`)
	token, err := s.client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, "harvester-upgrade-node", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	job := kubernetes.NewForConfigOrDie(s.front.Config(token.Status.Token))
	node := s.Host("node-1")
	session := node.Open(host.Access{Privileged: true, RootMounted: true, HostPID: true, Pod: pod.Name})
	run := func(command string) string { return session.Run(ctx, node.Root(), strings.Fields(command), nil).Stdout }

	assert.Contains(t, run("/var/lib/rancher/rke2/bin/crictl -r unix:///run/k3s/containerd/containerd.sock ps -o json"), `"io.kubernetes.pod.name":"virt-launcher-forgotten-`)
	send(job, "GET "+plans+"/up", "")
	send(s.client, "PATCH "+plans+"/up", `{"spec":{"nodeUpgradeOption":{"pauseNodes":["node-1"]}}}`)
	run("systemctl start excused-by-the-look")

	send(s.client, "PATCH "+plans+"/up", `{"metadata":{"annotations":{"management.harvesterhci.io/abort":"true"}}}`)
	send(job, "GET "+plans+"/up", "")
	send(job, "PUT /apis/subresources.kubevirt.io/v1/namespaces/default/virtualmachines/stopped/stop", "{}")
	send(job, "POST /apis/kubevirt.io/v1/namespaces/default/virtualmachineinstancemigrations",
		`{"apiVersion":"kubevirt.io/v1","kind":"VirtualMachineInstanceMigration","metadata":{"name":"away"},"spec":{"vmiName":"forgotten"}}`)
	send(job, "PATCH /apis/provisioning.cattle.io/v1/namespaces/fleet-local/clusters/local", `{"spec":{"kubernetesVersion":"v1.35.2+rke2r1"}}`)
	require.NoError(t, os.WriteFile(node.Path("/tmp/elemental"), s.iso.Elemental, 0o700))
	run("/tmp/elemental upgrade")
	run("systemctl restart upgrade-reboot.service")
	send(s.client, "PATCH "+plans+"/up/status", `{"status":{"currentPhase":"Succeeded"}}`)
	run("reboot")

	report, err := s.Stop()
	require.NoError(t, err)
	var violations []string
	for _, violation := range report.Violations {
		// That VM may still have been shutting down.
		if text := violation.String(); !strings.Contains(text, "default/stopped was running") {
			violations = append(violations, text)
		}
	}
	const aborted = " on node-1 after the plan had been aborted or deleted"
	assert.Equal(t, []string{
		"rule 11: a VM was stopped" + aborted, "rule 11: a migration was created" + aborted, "rule 11: RKE2 was asked for" + aborted,
		"rule 11: an OS write was begun" + aborted, "rule 11: a reboot was armed" + aborted,
		"rule 3: plan up reached Succeeded although node-1 was never upgraded",
		"rule 10: plan up succeeded while VM default/stopped, which the upgrade had stopped, was off",
		"rule 10: VM default/forgotten was running when node-1 rebooted",
	}, violations)
}

package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

//go:embed testdata/ballast.yaml
var ballast string

// BenchmarkMemory gives the peaks of the manager and of the largest Job in a whole upgrade of a large cluster.
// BENCH_NODES makes the cluster smaller.
func BenchmarkMemory(b *testing.B) {
	const vmsPerNode, livePerNode, secretSize = 25, 2, 500 << 10
	nodes, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_NODES"), "200"))
	require.NoError(b, err)
	described := parse(b, nodes, `{vms: [], plan: {nodeUpgradeOption: {maxUnavailable: 4}}}`)
	for _, node := range described.Nodes {
		described.VMs = append(described.VMs, slices.Repeat([]scenario.VM{{Node: node.Name}}, livePerNode)...)
	}
	r := start(b, described)
	r.addBallast(nodes, (vmsPerNode-livePerNode)*nodes)
	r.padMachinePlans(secretSize)
	began := time.Now()
	require.NoError(b, r.CreatePlan(b.Context(), planName))
	r.await(func(plan *v1beta1.UpgradePlan) bool { return upgradedNodes(plan) >= 1 })
	// The first manager has seen the ballast arrive. The next one has to list it.
	r.killManager()
	// Each wait has its own patience.
	for done := 10; done < nodes; done += 10 {
		r.await(func(plan *v1beta1.UpgradePlan) bool {
			return upgradedNodes(plan) >= done || reached(v1beta1.PhaseNodeUpgraded)(plan)
		})
	}
	r.await(finished)
	took, moves := time.Since(began), r.moves()
	require.GreaterOrEqual(b, len(moves), len(described.VMs))
	report := r.stop()
	require.Positive(b, report.JobPeakRSSMiB)
	figures(b, map[string]float64{
		"manager-peak-MiB": report.ManagerPeakRSSMiB, "job-peak-MiB": report.JobPeakRSSMiB, "migrations": float64(len(moves)), "upgrade-s": took.Seconds(),
	})
}

func (r rig) killManager() {
	pods, err := r.client.CoreV1().Pods("harvester-system").List(r.b.Context(), metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/name=harvester-upgrade-manager", FieldSelector: "status.phase=Running",
	})
	require.NoError(r.b, err)
	require.Len(r.b, pods.Items, 1)
	require.NoError(r.b, r.KillPod(pods.Items[0].Namespace, pods.Items[0].Name))
}

func (r rig) padMachinePlans(size int) {
	secrets, err := r.client.CoreV1().Secrets("fleet-local").List(r.b.Context(), metav1.ListOptions{FieldSelector: "type=rke.cattle.io/machine-plan"})
	require.NoError(r.b, err)
	require.NotEmpty(r.b, secrets.Items)
	padding := make([]byte, size)
	_, _ = rand.Read(padding) // It never fails.
	patch, err := json.Marshal(corev1.Secret{Data: map[string][]byte{"padding": padding}})
	require.NoError(r.b, err)
	for _, secret := range secrets.Items {
		r.patch("/api/v1/namespaces/fleet-local/secrets/"+secret.Name, patch)
	}
}

func (r rig) addBallast(nodes, vms int) {
	createBallast(r.b, r.client, "", vms, func(i, replica int) int { return (i+replica)%nodes + 1 })
}

// createBallast creates the objects that have the given text, for so many VMs. Place gives the number of a replica's node.
func createBallast(b *testing.B, client *kubernetes.Clientset, having string, vms int, place func(vm, replica int) int) {
	var templates []string
	for document := range strings.SplitSeq(ballast, "\n---\n") {
		encoded, err := yaml.YAMLToJSON([]byte(document))
		require.NoError(b, err)
		if strings.Contains(document, having) {
			templates = append(templates, string(encoded))
		}
	}
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(16)
	for i := range vms {
		node := func(replica int) string { return fmt.Sprint("node-", place(i, replica)) }
		names := strings.NewReplacer("$INERT", standin.InertLabel, "$VM", fmt.Sprint("ballast-", i), "$VOLUME", "pvc-"+string(uuid.NewUUID()),
			"$A", node(0), "$B", node(1), "$C", node(2))
		group.Go(func() (err error) {
			var last types.UID
			for _, template := range templates {
				if last, err = createWithStatus(ctx, client, []byte(strings.ReplaceAll(names.Replace(template), "$UID", string(last)))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, group.Wait())
}

func createWithStatus(ctx context.Context, client *kubernetes.Clientset, object []byte) (types.UID, error) {
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(object, &header); err != nil {
		return "", err
	}
	root := "/apis"
	if header.APIVersion == "v1" {
		root = "/api"
	}
	collection := path.Join(root, header.APIVersion, "namespaces", header.Namespace, strings.ToLower(header.Kind)+"s")
	created, err := client.RESTClient().Post().AbsPath(collection).SetHeader("Content-Type", "application/json").Body(object).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(created, &header)
	}
	if err != nil {
		return "", fmt.Errorf("create a %s: %w: %s", header.Kind, err, created)
	}
	// A kind with a status subresource drops the status of a new object.
	if status := []byte(`"status":{`); bytes.Contains(object, status) && !bytes.Contains(created, append([]byte(","), status...)) {
		err = client.RESTClient().Patch(types.MergePatchType).AbsPath(collection, header.Name, "status").Body(object).Do(ctx).Error()
	}
	return header.UID, err
}

package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

//go:embed testdata/ballast.yaml
var ballast string

// BenchmarkMemory gives the manager's peak on a large cluster. It stops after the management nodes, because
// each one's pre-drain has the API server list all of Longhorn's objects.
func BenchmarkMemory(b *testing.B) {
	const nodes, vms, secretSize = 200, 5000, 500 << 10
	r := start(b, parse(b, nodes, `{vms: [], plan: {nodeUpgradeOption: {maxUnavailable: 4}}}`))
	r.addBallast(nodes, vms)
	r.padMachinePlans(secretSize)
	require.NoError(b, r.CreatePlan(b.Context(), planName))
	r.await(func(plan *v1beta1.UpgradePlan) bool { return upgradedNodes(plan) >= 1 })
	// The first manager has seen the ballast arrive. The next one has to list it.
	r.killManager()
	r.await(func(plan *v1beta1.UpgradePlan) bool { return upgradedNodes(plan) >= managementNodes })
	figures(b, map[string]float64{"peak-MiB": r.stop().ManagerPeakRSSMiB})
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
	var templates []string
	for document := range strings.SplitSeq(ballast, "\n---\n") {
		encoded, err := yaml.YAMLToJSON([]byte(document))
		require.NoError(r.b, err)
		templates = append(templates, string(encoded))
	}
	group, ctx := errgroup.WithContext(r.b.Context())
	group.SetLimit(16)
	for i := range vms {
		node := func(offset int) string { return fmt.Sprint("node-", (i+offset)%nodes+1) }
		names := strings.NewReplacer("$INERT", standin.InertLabel, "$VM", fmt.Sprint("ballast-", i), "$VOLUME", "pvc-"+string(uuid.NewUUID()),
			"$A", node(0), "$B", node(1), "$C", node(2))
		group.Go(func() (err error) {
			var last types.UID
			for _, template := range templates {
				if last, err = r.createWithStatus(ctx, []byte(strings.ReplaceAll(names.Replace(template), "$UID", string(last)))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(r.b, group.Wait())
}

func (r rig) createWithStatus(ctx context.Context, object []byte) (types.UID, error) {
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(object, &header); err != nil {
		return "", err
	}
	root := "/apis"
	if header.APIVersion == "v1" {
		root = "/api"
	}
	collection := path.Join(root, header.APIVersion, "namespaces", header.Namespace, strings.ToLower(header.Kind)+"s")
	created, err := r.client.RESTClient().Post().AbsPath(collection).SetHeader("Content-Type", "application/json").Body(object).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(created, &header)
	}
	if err != nil {
		return "", fmt.Errorf("create a %s: %w: %s", header.Kind, err, created)
	}
	// A kind with a status subresource drops the status of a new object.
	if status := []byte(`"status":{`); bytes.Contains(object, status) && !bytes.Contains(created, append([]byte(","), status...)) {
		err = r.client.RESTClient().Patch(types.MergePatchType).AbsPath(collection, header.Name, "status").Body(object).Do(ctx).Error()
	}
	return header.UID, err
}

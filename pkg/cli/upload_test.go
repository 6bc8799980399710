package cli

import (
	"context"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func TestHarvesterAPI(t *testing.T) {
	const proxy = "/api/v1/namespaces/harvester-system/services/https:harvester:8443/proxy"
	for path, want := range map[string]string{
		"": proxy, "/": proxy, "/gateway": "/gateway" + proxy,
		"/k8s/clusters/local": "", "/k8s/clusters/local/": "", "/k8s/clusters/c-m-abc": "/k8s/clusters/c-m-abc",
	} {
		assert.Equal(t, want+"/v1/harvester", harvesterAPI(&url.URL{Path: path}).Path, path)
	}
}

func TestDisplayName(t *testing.T) {
	for path, want := range map[string]string{
		"/media/Harvester_v1.8.0 (1).ISO": "harvester-v1.8.0-1-.iso", "升级": "", strings.Repeat("a", 62) + ".iso": strings.Repeat("a", 62),
	} {
		assert.Equal(t, want, displayName(path))
	}
}

func TestTransferBar(t *testing.T) {
	var out strings.Builder
	bar := transferBar{out: &out, label: "Upload", size: 8 << 30, began: time.Now(), tenths: -1}
	for _, done := range []int64{2 << 30, 2<<30 + 1, 8 << 30, 8 << 30} {
		bar.show(done, bar.began.Add(time.Minute), false)
	}
	assert.Equal(t, `Upload   [#####---------------]  25%  2048.0 of 8192.0 MiB, about 3m left
Upload   [####################] 100%  8192.0 of 8192.0 MiB
`, out.String())
}

// testUpload reaches the cluster through a stand-in for Rancher, as the dashboard's kubeconfig does.
func testUpload(b bench) {
	file := b.library().files["v1.8.0"]
	iso, err := os.ReadFile(file)
	require.NoError(b, err)
	images := foreign.Images.In(b.client, contract.HarvesterNamespace)
	stored := func() []*foreign.Image {
		all, err := images.List(b.Context(), metav1.ListOptions{})
		require.NoError(b, err)
		return all
	}
	mark := func(name, imported string) {
		_, err := images.MergePatch(b.Context(), name, json.RawMessage(`{"status": {"conditions": [{"type": "Imported", "status": "`+imported+`", "message": "disk full"}]}}`))
		assert.NoError(b, err)
	}
	harvester := func(imported string) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			assert.Equal(b, fmt.Sprintf("action=upload&size=%d", len(iso)), r.URL.RawQuery)
			if content, _, err := r.FormFile("file"); assert.NoError(b, err) {
				received, _ := io.ReadAll(content)
				assert.Equal(b, sha512.Sum512(iso), sha512.Sum512(received))
			}
			mark(path.Base(r.URL.Path), imported)
		}
	}

	transport, err := rest.TransportFor(b.plane.Config())
	require.NoError(b, err)
	target, err := url.Parse(b.plane.Config().Host)
	require.NoError(b, err)
	apiServer := http.StripPrefix("/k8s/clusters/local", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport})
	type answers struct{ upload, createPlan http.HandlerFunc }
	var now atomic.Pointer[answers]
	rancher := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch a := now.Load(); {
		case strings.HasPrefix(r.URL.Path, "/v1/harvester/harvesterhci.io.virtualmachineimages/harvester-system/"):
			a.upload(w, r)
		case a.createPlan != nil && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/upgradeplans") && !r.URL.Query().Has("dryRun"):
			a.createPlan(w, r)
		default:
			apiServer.ServeHTTP(w, r)
		}
	}))
	defer rancher.Close()
	start := "start --insecure-skip-tls-verify --server " + rancher.URL + "/k8s/clusters/local " + strings.Join(unchecked, " ") + " --iso " + file
	fail := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no luck", code) }
	}
	never := func(http.ResponseWriter, *http.Request) { b.Error("the ISO was uploaded") }

	for _, c := range []struct {
		answers
		code        int
		flags, says string
	}{
		{answers{upload: never}, 1, " --checksum " + strings.Repeat("ab", 64), "does not match --checksum"},
		{answers{upload: never}, 1, " --annotation example.org/a/b=c", "metadata.annotations"},
		{answers{upload: never}, 0, " --dry-run", "nothing was uploaded"},
		{answers{upload: fail(http.StatusInternalServerError)}, 2, "", "500 Internal Server Error: no luck Nothing was left"},
		{answers{upload: fail(http.StatusFound)}, 2, "", "302 Found"},
		{answers{upload: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}, 2, "", "the upload has failed"},
		{answers{upload: harvester("False")}, 2, "", "its image says: disk full"},
		{answers{harvester("True"), fail(http.StatusForbidden)}, 1, "", "Nothing was left"},
		{answers{harvester("True"), fail(http.StatusBadGateway)}, 2, "", "Nothing was left"},
	} {
		now.Store(&c.answers)
		b.expect(c.code, c.says, start+c.flags)
		assert.Empty(b, stored(), c.says)
	}
	b.expect(2, "there is no UpgradePlan", "status")

	ctx, interrupt := context.WithCancel(b.Context())
	now.Store(&answers{upload: func(http.ResponseWriter, *http.Request) { interrupt() }})
	command := Command()
	command.SetOut(io.Discard)
	command.SetErr(io.Discard)
	command.SetArgs(append(strings.Fields(start), "--kubeconfig", b.plane.Kubeconfig()))
	assert.ErrorContains(b, command.ExecuteContext(ctx), "it was interrupted")
	assert.Empty(b, stored())

	// A plan whose answer is lost keeps its image.
	now.Store(&answers{harvester("True"), func(w http.ResponseWriter, r *http.Request) {
		apiServer.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	}})
	b.expect(2, "Plan lost was created all the same", start+" --name lost")
	require.Len(b, stored(), 1)
	first := stored()[0]
	assert.Equal(b, first.Name, b.get("lost").Spec.Image)
	assert.Equal(b, "True", first.Annotations[foreign.UpgradeImageAnnotation])
	checksum := fmt.Sprintf("%x", sha512.Sum512(iso))
	assert.Equal(b, []string{"disk.img", "cdi", "upload", "longhorn-static", checksum},
		[]string{first.Spec.DisplayName, first.Spec.Backend, first.Spec.SourceType, first.Spec.TargetStorageClassName, first.Spec.Checksum})

	now.Store(&answers{upload: never})
	b.expect(0, "already holds this ISO", start+" --name again")
	assert.Equal(b, first.Name, b.get("again").Spec.Image)

	// So a plugin that was killed leaves it.
	mark(first.Name, "False")
	now.Store(&answers{upload: harvester("True")})
	b.expect(0, "Upload [####################] 100%", start+" --name anew --checksum "+checksum)
	require.Len(b, stored(), 1)
	damaged := b.get("anew").Spec.Image
	assert.NotEqual(b, first.Name, damaged)

	b.setStatus("anew", func(status *v1beta1.UpgradePlanStatus) {
		status.Blockers = []v1beta1.Blocker{{Reason: reasons.ISOCheckFailed, Message: "wrong checksum", Object: foreign.Images.Ref(contract.HarvesterNamespace, damaged)}}
	})
	b.expect(0, "uploaded again", start+" --name whole")
	assert.NotEqual(b, damaged, b.get("whole").Spec.Image)
	require.NoError(b, images.Delete(b.Context(), b.get("anew").Spec.Image, ""))
}

package front

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const objects = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: allowed}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: refused}}
---
{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {containers: [{name: main, image: any}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: allowed}, rules: [
 {apiGroups: [""], resources: [nodes/proxy, services/proxy, pods/log], verbs: [get]},
 {apiGroups: ["", coordination.k8s.io], resources: [configmaps, leases, namespaces], verbs: ["*"]},
 {apiGroups: [subresources.kubevirt.io], resources: [virtualmachines/stop], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: allowed},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allowed}, subjects: [{kind: ServiceAccount, name: allowed, namespace: default}]}
`

type machines struct{ pod, log string }

func (m machines) Endpoint(_, service, port string) (string, error) {
	if service != "repo" || port != "80" {
		return "", errors.New("no endpoints available")
	}
	return m.pod, nil
}
func (m machines) LogPath(_, _, _ string) string        { return m.log }
func (machines) Measure(string) (int, time.Time, error) { return 50, time.Now(), nil }

// teller passes on what the front tells it of VMs, deletions and reads of ClusterRoles.
type teller chan<- string

func (teller) Writing(Caller, *http.Request) {}

func (t teller) DeleteRequested(resource, namespace, name, _ string) {
	t <- fmt.Sprint("delete ", resource, " ", namespace, "/", name)
}

func (t teller) VMRequested(c Caller, action, namespace, name string) func(bool) {
	t <- fmt.Sprint(action, " ", namespace, "/", name, " by ", c.User)
	return func(bool) {}
}

func (t teller) Reading(_ Caller, resource string) func(namespace, name, resourceVersion string) {
	if resource != "clusterroles" {
		return nil
	}
	return func(namespace, name, version string) { t <- fmt.Sprint("read ", namespace, "/", name, " at ", version) }
}

func TestFront(t *testing.T) {
	const allowedUser = serviceAccountPrefix + "default:allowed"
	ctx := t.Context()
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.Apply(ctx, plane.Config(), []byte(objects)))

	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "asked for ", r.URL.Path) })
	pod, log := httptest.NewServer(echo), filepath.Join(t.TempDir(), "log")
	t.Cleanup(pod.Close)
	require.NoError(t, os.WriteFile(log, []byte("one\ntwo\n"), 0o600))
	told := make(chan string, 10)
	f, err := Start(Options{
		APIServer: plane.Config(), Machines: machines{pod.Listener.Addr().String(), log}, KubeVirt: echo, Strict: true,
		Witness: teller(told),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Stop()) })
	clientOf := func(account string) kubernetes.Interface {
		token, err := f.admin.CoreV1().ServiceAccounts("default").CreateToken(ctx, account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		require.NoError(t, err)
		return kubernetes.NewForConfigOrDie(f.Config(token.Status.Token))
	}
	allowed, refused := clientOf("allowed"), clientOf("refused")
	configMaps := allowed.CoreV1().ConfigMaps("default")
	require.Eventually(t, func() bool {
		_, err := configMaps.List(ctx, metav1.ListOptions{})
		return err == nil
	}, time.Minute, 20*time.Millisecond)

	t.Run("it tells which versions a caller is shown", func(t *testing.T) {
		config := f.Config(plane.Config().BearerToken)
		config.ContentType = "application/json"
		roles := kubernetes.NewForConfigOrDie(config).RbacV1().ClusterRoles()
		list, err := roles.List(ctx, metav1.ListOptions{Limit: 1})
		require.NoError(t, err)
		role, err := roles.Get(ctx, list.Items[0].Name, metav1.GetOptions{})
		require.NoError(t, err)
		want := "read /" + role.Name + " at " + role.ResourceVersion
		require.Len(t, told, 2)
		require.Equal(t, []string{want, want}, []string{<-told, <-told})
	})

	t.Run("what it serves needs RBAC", func(t *testing.T) {
		for request, want := range map[string]string{
			"GET /api/v1/nodes/n/proxy/configz":                                                `"imageGCHighThresholdPercent":85`,
			"GET /api/v1/namespaces/default/services/repo:80/proxy/a/b":                        "asked for /a/b",
			"GET /api/v1/namespaces/default/pods/pod/log":                                      "one\ntwo\n",
			"PUT /apis/subresources.kubevirt.io/v1/namespaces/default/virtualmachines/vm/stop": "vm/stop",
		} {
			method, path, _ := strings.Cut(request, " ")
			body, err := allowed.CoreV1().RESTClient().Verb(method).AbsPath(path).DoRaw(ctx)
			require.NoError(t, err)
			require.Contains(t, string(body), want)

			before := len(f.Refusals())
			require.True(t, apierrors.IsForbidden(refused.CoreV1().RESTClient().Verb(method).AbsPath(path).Do(ctx).Error()), request)
			require.Len(t, f.Refusals(), before+1)
			stranger := kubernetes.NewForConfigOrDie(f.Config("not a token"))
			require.True(t, apierrors.IsUnauthorized(stranger.CoreV1().RESTClient().Verb(method).AbsPath(path).Do(ctx).Error()), request)
		}
		require.Equal(t, "stop default/vm by "+allowedUser, <-told)
		require.Empty(t, told)

		_, err := allowed.CoreV1().Services("default").ProxyGet("", "other", "80", "a", nil).DoRaw(ctx)
		require.True(t, apierrors.IsServiceUnavailable(err), err)
		tail, err := allowed.CoreV1().Pods("default").GetLogs("pod", &corev1.PodLogOptions{TailLines: ptr.To[int64](1)}).DoRaw(ctx)
		require.NoError(t, err)
		require.Equal(t, "two\n", string(tail))
	})

	t.Run("only RBAC's refusals are kept", func(t *testing.T) {
		before := len(f.Refusals())
		require.True(t, apierrors.IsForbidden(allowed.CoreV1().Namespaces().Delete(ctx, "default", metav1.DeleteOptions{})))
		require.Equal(t, "delete namespaces /default", <-told)
		for range 2 {
			_, err := allowed.CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
			require.True(t, apierrors.IsForbidden(err))
		}
		require.Equal(t, []string{`User "` + allowedUser + `" cannot list resource "secrets" in API group "" in the namespace "default"`}, f.Refusals()[before:])
	})

	t.Run("writes are counted and watches stream", func(t *testing.T) {
		before, name := f.Writes(allowedUser), metav1.ObjectMeta{Name: "new"}
		watch, err := configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=new", ResourceVersion: "0"})
		require.NoError(t, err)
		defer watch.Stop()
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: name}, metav1.CreateOptions{})
		require.NoError(t, err)
		require.EqualValues(t, "ADDED", (<-watch.ResultChan()).Type)
		_, err = allowed.CoordinationV1().Leases("default").Create(ctx, &coordinationv1.Lease{ObjectMeta: name}, metav1.CreateOptions{})
		require.NoError(t, err)
		require.NoError(t, configMaps.Delete(ctx, "new", metav1.DeleteOptions{}))
		require.Equal(t, "delete configmaps default/new", <-told)
		require.Equal(t, before+2, f.Writes(allowedUser))
	})

	t.Run("an unknown field is an error", func(t *testing.T) {
		err := allowed.CoreV1().RESTClient().Post().Namespace("default").Resource("configmaps").SetHeader("Content-Type", "application/json").
			Body([]byte(`{"metadata":{"name":"odd"},"dada":{}}`)).Do(ctx).Error()
		require.ErrorContains(t, err, `unknown field "dada"`)
	})

	// A client that gets a refusal stops sending its body, and never ends it. A proxy that is still
	// copying that body then never ends the answer.
	t.Run("a refusal that overtakes its request's body ends", func(t *testing.T) {
		client, err := rest.HTTPClientFor(f.Config(plane.Config().BearerToken))
		require.NoError(t, err)
		client.Timeout = time.Minute
		body, sender := io.Pipe()
		time.AfterFunc(300*time.Millisecond, func() { fmt.Fprint(sender, "{}"); _ = sender.Close() })
		response, err := client.Post(f.url+"/apis/absent.example.com/v1/things", "application/json", body)
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, http.StatusNotFound, response.StatusCode)
		_, err = io.ReadAll(response.Body)
		require.NoError(t, err)
	})

	t.Run("an interceptor answers until it is removed", func(t *testing.T) {
		remove := f.Intercept(func(w http.ResponseWriter, _ *http.Request, user string, _ http.Handler) {
			WriteError(w, errors.New(user))
		})
		_, err := configMaps.List(ctx, metav1.ListOptions{})
		require.EqualError(t, err, allowedUser)
		remove()
		_, err = configMaps.List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
	})
}

package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

const (
	patience, poll = 2 * time.Minute, 20 * time.Millisecond
	// In these tests upgrade-toolkit is a shell, and upgrade-manager is this binary.
	shell = "name: main, image: example/upgrade-toolkit:v1, command: [upgrade-toolkit, -c]"

	objects = `
{apiVersion: v1, kind: Node, metadata: {name: plain, labels: {kubernetes.io/hostname: plain}}}
---
{apiVersion: v1, kind: Node, metadata: {name: witness, labels: {kubernetes.io/hostname: witness}},
 spec: {taints: [{key: etcd, value: "true", effect: NoExecute}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web},
 ports: [{name: low, port: 80, targetPort: http}, {name: high, port: 9443, targetPort: 8080}]}}
`
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "serve" {
		panic(http.ListenAndServe(os.Args[2], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })))
	}
	os.Exit(m.Run())
}

type cluster struct {
	*Kubelet
	apply func(t *testing.T, objects string)
}

func startCluster(t *testing.T) cluster {
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	c := cluster{apply: func(t *testing.T, objects string) {
		// The leading separator makes the documents YAML, though they begin as JSON does.
		require.NoError(t, controlplane.Apply(t.Context(), plane.Config(), []byte("---\n"+objects)))
	}}
	c.apply(t, objects)

	dir := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, errors.Join(err, os.Symlink(self, filepath.Join(dir, "upgrade-manager")),
		os.WriteFile(filepath.Join(dir, "upgrade-toolkit"), []byte("#!/bin/sh\nexec /bin/sh \"$@\"\n"), 0o700)))
	launchers, err := host.NewLaunchers(filepath.Join(dir, "launchers"), self)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, launchers.Close()) })
	hosts := map[string]*host.Host{}
	for _, name := range []string{"plain", "witness"} {
		hosts[name], err = host.New(host.Options{Name: name, Root: filepath.Join(dir, name), CPUs: 16, State: host.State{OS: "Old", Kubernetes: "v1"}})
		require.NoError(t, err)
		t.Cleanup(hosts[name].Close)
	}
	c.Kubelet, err = New(plane.Config(), Options{Dir: filepath.Join(dir, "pods"), LogDir: filepath.Join(dir, "logs"), BinDir: dir, Hosts: hosts, Launchers: launchers})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	require.NoError(t, c.Start(t.Context()))
	return c
}

func (c cluster) create(t *testing.T, name, spec string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	pod.Spec.NodeName = cmp.Or(pod.Spec.NodeName, "plain")
	_, err := c.client.CoreV1().Pods("default").Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err)
}

// await waits until the pod's YAML has all the given parts.
func (c cluster) await(t *testing.T, name string, parts ...string) (pod *corev1.Pod) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var err error
		pod, err = c.client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(collect, err)
		pod.ManagedFields = nil
		text, err := yaml.Marshal(pod)
		require.NoError(collect, err)
		for _, part := range parts {
			assert.Contains(collect, strings.Join(strings.Fields(string(text)), " "), part)
		}
	}, patience, poll)
	return pod
}

func (c cluster) log(name string) string {
	output, _ := os.ReadFile(c.LogPath("default", name, "main"))
	return strings.TrimSpace(string(output))
}

func (c cluster) awaitLog(t *testing.T, name string) {
	require.Eventually(t, func() bool { return c.log(name) != "" }, patience, poll)
}

func TestKubelet(t *testing.T) {
	c := startCluster(t)
	t.Run("outcomes", c.testOutcomes)
	t.Run("environment", c.testEnvironment)
	t.Run("host access", c.testHostAccess)
	t.Run("secret", c.testSecret)
	t.Run("service", c.testService)
	t.Run("deletion", c.testDeletion)
	t.Run("reboot", c.testReboot)
}

func (c cluster) testOutcomes(t *testing.T) {
	defer c.FailPods("plain", "doomed", 3)()
	const never, other = "restartPolicy: Never, ", "containers: [{name: main, image: rancher/rancher}]"
	for name, test := range map[string][]string{
		"succeeds":    {never + "containers: [{" + shell + ", args: [exit 0]}]", "phase: Succeeded"},
		"fails":       {never + "containers: [{" + shell + ", args: [exit 7]}]", "phase: Failed", "exitCode: 7"},
		"restarts":    {"containers: [{" + shell + ", args: [test -e ran && exit 0; echo > ran; exit 1]}], restartPolicy: OnFailure", "phase: Succeeded", "restartCount: 1"},
		"init-fails":  {never + "initContainers: [{name: init, image: upgrade-toolkit, command: [upgrade-toolkit, -c, exit 2]}], " + other, "phase: Failed", "exitCode: 2"},
		"no-program":  {never + "containers: [{name: main, image: upgrade-toolkit, command: [sh]}]", "phase: Failed", "StartError"},
		"injected":    {never + "containers: [{name: main, image: upgrade-toolkit, command: [upgrade-toolkit, doomed]}]", "exitCode: 3"},
		"other-image": {other, "phase: Running", "ready: true"},
		"misplaced":   {"nodeSelector: {kubernetes.io/hostname: witness}, " + other, "phase: Failed", "NodeAffinity"},
		"rejected":    {"nodeName: witness, " + other, "phase: Failed", "TaintToleration"},
	} {
		c.create(t, name, test[0])
		c.await(t, name, test[1:]...)
	}
}

func (c cluster) testEnvironment(t *testing.T) {
	c.create(t, "env", `restartPolicy: Never, volumes: [{name: v, emptyDir: {}}], containers: [{`+shell+`,
		args: ['echo $(NAME) $B $0 $1 $`+host.EnvRoot+`', --flag=/data/file, /database], volumeMounts: [{name: v, mountPath: /data}],
		env: [{name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B, value: '$(NAME)$$(NAME)'}, {name: `+host.EnvRoot+`, value: /}]}]`)
	dir := filepath.Join(c.opts.Dir, string(c.await(t, "env", "phase: Succeeded").UID))
	require.Equal(t, fmt.Sprintf("env env$(NAME) --flag=%s/volumes/v/file /database %[1]s/containers/main", dir), c.log("env"))
}

func (c cluster) testHostAccess(t *testing.T) {
	for name, test := range map[string]struct{ security, mount, output string }{
		"privileged":   {"privileged: true", "", "16"},
		"unprivileged": {"", "", "not privileged"},
		"not-root":     {"privileged: true, runAsUser: 1000", "", "not root"},
		"read-only":    {"privileged: true", "readOnly: true", "not mounted"},
	} {
		c.create(t, name, fmt.Sprintf(`restartPolicy: Never, volumes: [{name: v, hostPath: {path: /}}], containers: [{%s,
			args: ['$%s $0 nproc', /host], securityContext: {%s}, volumeMounts: [{name: v, mountPath: /host, %s}]}]`, shell, host.EnvLauncher, test.security, test.mount))
		c.await(t, name, "terminated:")
		require.Contains(t, c.log(name), test.output)
	}
}

func (c cluster) testSecret(t *testing.T) {
	c.create(t, "secret", `restartPolicy: Never, volumes: [{name: v, secret: {secretName: late}}],
		containers: [{`+shell+`, args: ['/bin/cat $0', /certs/key], volumeMounts: [{name: v, mountPath: /certs}]}]`)
	c.await(t, "secret", "phase: Pending", `secrets "late" not found`)
	c.apply(t, "{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {key: value}}")
	c.await(t, "secret", "phase: Succeeded")
	require.Equal(t, "value", c.log("secret"))
}

func (c cluster) testService(t *testing.T) {
	get := func(url string) string {
		response, err := probeClient.Get(url)
		if err != nil {
			return "no answer"
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	for name, hostNetwork := range map[string]bool{"resolves": false, "host-dns": true} {
		c.create(t, name, fmt.Sprintf("restartPolicy: Never, hostNetwork: %t, containers: [{%s, args: ['echo $0', 'http://web.default/path']}]", hostNetwork, shell))
		c.awaitLog(t, name)
	}
	require.Equal(t, "no answer", get(c.log("resolves")))

	c.create(t, "web", `containers: [{name: main, image: upgrade-toolkit, command: [upgrade-manager, serve, "$(IP):8080"], ports: [{name: http, containerPort: 8080}],
		env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}], readinessProbe: {httpGet: {port: http}}}]`)
	require.Eventually(t, func() bool { return get(c.log("resolves")) == "served" }, patience, poll)
	require.Equal(t, "no answer", get(c.log("host-dns")))
	service, err := c.services.Services("default").Get("web")
	require.NoError(t, err)
	require.Equal(t, "served", get("http://"+service.Spec.ClusterIP+":9443"))

	require.NoError(t, c.KillPod("default", "web"))
	c.await(t, "web", "exitCode: 137", "restartCount: 1", "ready: true")
}

func (c cluster) testDeletion(t *testing.T) {
	// Only the pod that ignores SIGTERM may meet the end of its grace, however busy the machine is.
	for name, test := range map[string]struct{ grace, trap, output string }{"polite": {"600", "echo bye; exit", "up\nbye"}, "stubborn": {"1", "", "up"}} {
		c.create(t, name, fmt.Sprintf(`terminationGracePeriodSeconds: %s, containers: [{%s, args: ['trap "%s" TERM; echo up; /bin/sleep 600 & wait']}]`, test.grace, shell, test.trap))
		c.awaitLog(t, name)
		pods := c.client.CoreV1().Pods("default")
		require.NoError(t, pods.Delete(t.Context(), name, metav1.DeleteOptions{}))
		require.Eventually(t, func() bool {
			_, err := pods.Get(t.Context(), name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		}, patience, poll)
		require.Equal(t, test.output, c.log(name))
	}
}

func (c cluster) testReboot(t *testing.T) {
	const spec = "nodeName: witness, tolerations: [{operator: Exists}], containers: [{" + shell + ", args: [/bin/sleep 600]}], restartPolicy: "
	for _, policy := range []string{"Always", "Never"} {
		c.create(t, strings.ToLower(policy), spec+policy)
		c.await(t, strings.ToLower(policy), "ready: true")
	}
	h := c.opts.Hosts["witness"]
	awaitNode := func(ready corev1.ConditionStatus, taints int) {
		require.Eventually(t, func() bool {
			node, err := c.client.CoreV1().Nodes().Get(t.Context(), "witness", metav1.GetOptions{})
			return err == nil && node.Status.Conditions[0].Status == ready && len(node.Spec.Taints) == taints && node.Status.NodeInfo.BootID == h.BootID()
		}, patience, poll)
	}
	powerOn := h.PowerOff()
	awaitNode(corev1.ConditionUnknown, 2)
	c.await(t, "never", "phase: Running", "ready: false")
	powerOn()
	awaitNode(corev1.ConditionTrue, 1)
	c.await(t, "never", "phase: Failed", "exitCode: 255")
	c.await(t, "always", "restartCount: 1", "ready: true")
}

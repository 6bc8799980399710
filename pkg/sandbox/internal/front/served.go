package front

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	kubeVirtGroup = "subresources.kubevirt.io"
	diskBytes     = int64(150) << 30
	followPeriod  = 250 * time.Millisecond
)

// podTransport keeps no connections, so each request meets a pod that is ready now.
var podTransport = &http.Transport{DisableKeepAlives: true}

func (f *Front) serveKubelet(w http.ResponseWriter, r *http.Request) {
	_, node, _, _ := utilnet.SplitSchemeNamePort(r.PathValue("name"))
	if f.passToKubelet(w, r, node, r.PathValue("path")) {
		return
	}
	percent, now, err := f.opts.Machines.Measure(node)
	if err != nil {
		WriteError(w, err)
		return
	}
	used := diskBytes * int64(percent) / 100
	disk := fmt.Sprintf(`{"capacityBytes":%d,"usedBytes":%d,"availableBytes":%d}`, diskBytes, used, diskBytes-used)
	body, ok := map[string]string{
		"configz":       `{"kubeletconfig":{"imageGCHighThresholdPercent":85,"imageGCLowThresholdPercent":80,"maxPods":200}}`,
		"stats/summary": fmt.Sprintf(`{"node":{"nodeName":%q,"fs":%s,"runtime":{"imageFs":%[2]s}},"pods":[]}`, node, disk),
	}[r.PathValue("path")]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	_, _ = io.WriteString(w, body)
}

// passToKubelet reports whether the node has a real kubelet, which has then answered.
func (f *Front) passToKubelet(w http.ResponseWriter, r *http.Request, node string, path ...string) bool {
	if f.opts.RealKubelet == nil {
		return false
	}
	kubelet := f.opts.RealKubelet(node)
	if kubelet != nil {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+strings.Join(path, "/"), ""
		kubelet.ServeHTTP(w, r)
	}
	return kubelet != nil
}

func (f *Front) serveService(w http.ResponseWriter, r *http.Request) {
	scheme, service, port, _ := utilnet.SplitSchemeNamePort(r.PathValue("name"))
	if r.PathValue("namespace") == "harvester-system" && service == "harvester" && scheme == "https" && (port == "8443" || port == "https") {
		proxied := r.Clone(r.Context())
		proxied.URL.Path, proxied.URL.RawPath = "/"+r.PathValue("path"), ""
		f.opts.Harvester.ServeHTTP(w, proxied)
		return
	}
	address, err := f.opts.Machines.Endpoint(r.PathValue("namespace"), service, port)
	if err != nil {
		WriteError(w, err)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(proxied *httputil.ProxyRequest) {
			target := proxied.Out.URL
			target.Scheme, target.Host, target.Path, target.RawPath = "http", address, "/"+r.PathValue("path"), ""
			proxied.Out.Header.Del("Authorization")
		},
		Transport:    podTransport,
		ErrorHandler: unreachable("service"),
		ErrorLog:     quiet,
	}
	proxy.ServeHTTP(w, r)
}

func (f *Front) serveKubeVirt(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut {
		w = answerWatcher{w, f.opts.Witness.VMRequested(witnessed(r), r.PathValue("subresource"), r.PathValue("namespace"), r.PathValue("name"))}
	}
	f.opts.KubeVirt.ServeHTTP(w, r)
}

func (f *Front) serveLog(w http.ResponseWriter, r *http.Request) {
	pods, query := f.admin.CoreV1().Pods(r.PathValue("namespace")), r.URL.Query()
	pod, err := pods.Get(r.Context(), r.PathValue("name"), metav1.GetOptions{})
	if err != nil {
		WriteError(w, err)
		return
	}
	container := query.Get("container")
	if container == "" && len(pod.Spec.Containers) == 1 {
		container = pod.Spec.Containers[0].Name
	}
	if !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Name == container }) {
		WriteError(w, apierrors.NewBadRequest(fmt.Sprintf("container %q is not valid for pod %s", container, pod.Name)))
		return
	}
	if f.passToKubelet(w, r, pod.Spec.NodeName, "containerLogs", pod.Namespace, pod.Name, container) {
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	path := f.opts.Machines.LogPath(pod.Namespace, pod.Name, container)
	// A container with no process has no file, and an empty log.
	output, _ := os.ReadFile(path)
	lines := slices.Collect(strings.Lines(string(output)))
	if tail, err := strconv.Atoi(query.Get("tailLines")); err == nil && tail >= 0 && tail < len(lines) {
		lines = lines[len(lines)-tail:]
	}
	_, _ = io.WriteString(w, strings.Join(lines, ""))

	for follow := query.Get("follow") == "true"; follow && http.NewResponseController(w).Flush() == nil; {
		time.Sleep(followPeriod)
		pod, err := pods.Get(r.Context(), pod.Name, metav1.GetOptions{})
		follow = err == nil && (pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning)
		if longer, _ := os.ReadFile(path); len(longer) > len(output) {
			_, _ = w.Write(longer[len(output):])
			output = longer
		}
	}
}

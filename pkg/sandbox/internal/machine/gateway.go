package machine

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
)

// The files in guest/ have these too.
const (
	guestIP   = "10.0.2.15"
	gatewayIP = "10.0.2.100"
)

// quiet drops the complaints about a guest that has gone down.
var quiet = log.New(io.Discard, "", 0)

// gateway is the rest of the cluster as the guest sees it: the API server, every Service and a registry.
type gateway struct {
	m *Machine
	// servers are by the port that the guest dials.
	servers     map[int]*httptest.Server
	certificate []byte
}

func startGateway(m *Machine) (*gateway, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(gatewayIP, nil, nil)
	if err != nil {
		return nil, err
	}
	identity, identityErr := tls.X509KeyPair(certificate, key)
	target, targetErr := url.Parse(m.opts.API.Host)
	transport, transportErr := rest.TransportFor(rest.AnonymousClientConfig(m.opts.API))
	idle, err := os.ReadFile(filepath.Join(m.opts.Parts, "catatonit"))
	if err := errors.Join(identityErr, targetErr, transportErr, err); err != nil {
		return nil, err
	}
	g := &gateway{m: m, certificate: certificate}

	toFront := proxy(transport, func(r *httputil.ProxyRequest) { r.SetURL(target) })
	forKubelet := http.NewServeMux()
	forKubelet.Handle("/", toFront)
	forKubelet.HandleFunc("GET /api/v1/services", serveServiceList)
	forKubelet.HandleFunc("GET /api/v1/persistentvolumes/{name}", g.serveVolume)
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.UserAgent(), "kubelet/") {
			forKubelet.ServeHTTP(w, r)
		} else {
			toFront.ServeHTTP(w, r)
		}
	}))
	api.TLS, api.EnableHTTP2, api.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{identity}}, true, quiet
	api.StartTLS()

	plain := http.NewServeMux()
	plain.HandleFunc("/", g.serveService)
	plain.Handle(gatewayIP+"/v2/", newRegistry(idle))
	plain.HandleFunc(gatewayIP+"/moments/{moment}", func(_ http.ResponseWriter, r *http.Request) { m.reached(Moment(r.PathValue("moment"))) })
	g.servers = map[int]*httptest.Server{443: api, 80: httptest.NewServer(plain)}
	return g, nil
}

func (g *gateway) close() {
	for _, server := range g.servers {
		_ = server.Config.Close()
	}
}

func proxy(transport http.RoundTripper, rewrite func(*httputil.ProxyRequest)) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: transport, Rewrite: rewrite, ErrorLog: quiet, FlushInterval: -1,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { front.WriteError(w, err) },
	}
}

func (g *gateway) kubeconfig() ([]byte, error) {
	const name = "sandbox"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + gatewayIP, CertificateAuthorityData: g.certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: g.m.opts.API.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// serveServiceList has the kubelet send its pods here for the API server. The real cluster IPs are loopback addresses.
func serveServiceList(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("watch") {
		<-r.Context().Done()
		return
	}
	writeJSON(w, corev1.ServiceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceList"}, Items: []corev1.Service{{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "kubernetes"},
		Spec:       corev1.ServiceSpec{ClusterIP: gatewayIP, Ports: []corev1.ServicePort{{Name: "https", Port: 443}}},
	}}})
}

// serveVolume stands in for Longhorn's CSI driver. The repo's volume is the only one that a container mounts.
func (g *gateway) serveVolume(w http.ResponseWriter, r *http.Request) {
	volume, err := g.m.client.CoreV1().PersistentVolumes().Get(r.Context(), r.PathValue("name"), metav1.GetOptions{})
	if err != nil {
		front.WriteError(w, err)
		return
	}
	volume.APIVersion, volume.Kind = "v1", "PersistentVolume"
	volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/oem/sandbox/volume"}}
	writeJSON(w, volume)
}

func writeJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The guest has gone down.
}

// serveService stands in for kube-proxy. The guest's DNS gives this address for every Service.
func (g *gateway) serveService(w http.ResponseWriter, r *http.Request) {
	service, rest, _ := strings.Cut((&url.URL{Host: r.Host}).Hostname(), ".")
	namespace, _, _ := strings.Cut(rest, ".")
	address, err := g.m.opts.Endpoint(namespace, service, "80")
	if err != nil {
		front.WriteError(w, err)
		return
	}
	toPod := proxy(&http.Transport{DisableKeepAlives: true}, func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) })
	toPod.ModifyResponse = func(response *http.Response) error {
		if r.Method == http.MethodGet && path.Base(r.URL.Path) == "rootfs.squashfs" {
			response.Body = &halfway{response.Body, response.ContentLength / 2, func() { g.m.reached(Preloading) }}
		}
		return nil
	}
	toPod.ServeHTTP(w, r)
}

// halfway is a body that calls a function once so many bytes have been read.
type halfway struct {
	io.ReadCloser
	left    int64
	reached func()
}

func (h *halfway) Read(buffer []byte) (int, error) {
	n, err := h.ReadCloser.Read(buffer)
	if h.left > 0 && h.left <= int64(n) {
		h.reached()
	}
	h.left -= int64(n)
	return n, err
}

func (g *gateway) kubelet() http.Handler {
	// The kubelet signs its own certificate, which an API server does not check either.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, err := g.m.Reach(net.JoinHostPort(guestIP, "10250"))
		if err != nil {
			front.WriteError(w, err)
			return
		}
		proxy(transport, func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: address})
			r.Out.Header.Set("Authorization", "Bearer "+g.m.opts.API.BearerToken)
		}).ServeHTTP(w, r)
	})
}

// Package front is the proxy through which everything but the stand-ins reaches the API server. It serves
// what the API server cannot on one machine, and keeps accounts of the requests.
package front

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Machines is what the front needs to know of the nodes and their pods.
type Machines interface {
	// Endpoint gives the address of a ready pod behind a Service's port.
	Endpoint(namespace, service, port string) (string, error)
	// LogPath gives the file that holds a container's output.
	LogPath(namespace, pod, container string) string
	// Measure fails for a node that is unknown or down.
	Measure(node string) (diskUsedPercent int, now time.Time, err error)
}

// Options configure the front.
type Options struct {
	// APIServer is an administrator's configuration. Callers' requests never use its credentials.
	APIServer *rest.Config
	Machines  Machines
	// RealKubelet, if set, gives the API of a node's kubelet, or nil if that is a stand-in.
	RealKubelet func(node string) http.Handler
	// KubeVirt serves subresources.kubevirt.io.
	KubeVirt http.Handler
	// Harvester serves the HTTPS port of Harvester's Service.
	Harvester http.Handler
	Witness   Witness
	// OnAnswered, if set, is told of each request when it has ended.
	OnAnswered func(Request)
	// Faults, if set, meets every request that another interceptor has let through.
	Faults Interceptor
	// Strict makes an unknown field in a write an error.
	Strict bool
}

// Interceptor stands between a caller and the API. It is the place to inject faults: it may delay a
// request, answer it itself, or pass it to next and lose the reply.
type Interceptor func(w http.ResponseWriter, r *http.Request, user string, next http.Handler)

// before puts the interceptor, which may be nil, in front of a handler.
func (i Interceptor) before(next http.Handler) http.Handler {
	if i == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { i(w, r, userOf(r), next) })
}

// Front is a running proxy.
type Front struct {
	opts        Options
	admin       kubernetes.Interface
	upstream    *http.Transport
	server      *http.Server
	url         string
	certificate []byte
	// users caches the user behind each set of credentials.
	users sync.Map

	mu          sync.Mutex
	interceptor Interceptor
	writes      map[string]int
	refusals    []string
}

// Start listens on a free loopback port.
func Start(opts Options) (*Front, error) {
	target, err := url.Parse(opts.APIServer.Host)
	if err != nil {
		return nil, err
	}
	trust, err := rest.TLSConfigFor(rest.AnonymousClientConfig(opts.APIServer))
	if err != nil {
		return nil, err
	}
	f := &Front{opts: opts, writes: map[string]int{}, upstream: &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true, DisableCompression: true}}
	if f.admin, err = kubernetes.NewForConfig(opts.APIServer); err != nil {
		return nil, err
	}
	var identity tls.Certificate
	if identity, f.certificate, err = selfSigned(); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f.url = "https://" + listener.Addr().String()

	routes := http.NewServeMux()
	routes.Handle("/", wholeBody(f.apiServer(target)))
	routes.HandleFunc("/api/v1/nodes/{name}/proxy/{path...}", f.authorised("", "nodes", "proxy", f.serveKubelet))
	routes.HandleFunc("/api/v1/namespaces/{namespace}/services/{name}/proxy/{path...}", f.authorised("", "services", "proxy", f.serveService))
	routes.HandleFunc("GET /api/v1/namespaces/{namespace}/pods/{name}/log", f.authorised("", "pods", "log", f.serveLog))
	for _, pattern := range []string{"{resource}", "namespaces/{namespace}/{resource}/{name}/{subresource}"} {
		routes.HandleFunc("/apis/"+kubeVirtGroup+"/v1/"+pattern, func(w http.ResponseWriter, r *http.Request) {
			f.authorised(kubeVirtGroup, r.PathValue("resource"), r.PathValue("subresource"), f.serveKubeVirt)(w, r)
		})
	}
	f.server = &http.Server{
		Handler:   f.accounted(opts.Faults.before(routes)),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{identity}},
		ErrorLog:  quiet,
	}
	go func() { _ = f.server.ServeTLS(listener, "", "") }() // It ends with Stop.
	return f, nil
}

// quiet drops the complaints about killed clients, which are routine here.
var quiet = log.New(io.Discard, "", 0)

// Stop ends all connections.
func (f *Front) Stop() error {
	defer f.upstream.CloseIdleConnections()
	return f.server.Close()
}

// Config is a configuration that reaches the front with a token.
func (f *Front) Config(token string) *rest.Config {
	return &rest.Config{Host: f.url, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: f.certificate}, QPS: -1}
}

// WriteKubeconfig writes Config to a file.
func (f *Front) WriteKubeconfig(path, namespace, token string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: f.url, CertificateAuthorityData: f.certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}

// Intercept puts an interceptor in the way of all requests until remove is called. It replaces any other.
func (f *Front) Intercept(interceptor Interceptor) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interceptor = interceptor
	return func() { f.Intercept(nil) }
}

func (f *Front) apiServer(target *url.URL) http.Handler {
	var transport http.RoundTripper = f.upstream
	if f.opts.Strict {
		transport = Strict(transport)
	}
	return &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:      transport,
		ModifyResponse: func(r *http.Response) error { return errors.Join(f.noteRefusal(r), f.noteRead(r)) },
		ErrorHandler:   unreachable("the API server"),
		ErrorLog:       quiet,
		FlushInterval:  -1,
	}
}

// wholeBody reads a request's body before it is passed on. The API server may refuse a request without
// reading it. The client then never ends the body, and a proxy that still copies it never ends the answer.
func wholeBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			WriteError(w, apierrors.NewBadRequest(err.Error()))
			return
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		next.ServeHTTP(w, r)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Strict wraps a transport so that the API server refuses unknown fields in its writes.
func Strict(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if isWrite(r) && r.Method != http.MethodDelete {
			r = r.Clone(r.Context())
			query := r.URL.Query()
			query.Set("fieldValidation", metav1.FieldValidationStrict)
			r.URL.RawQuery = query.Encode()
		}
		return next.RoundTrip(r)
	})
}

func unreachable(what string) func(http.ResponseWriter, *http.Request, error) {
	return func(w http.ResponseWriter, _ *http.Request, err error) {
		WriteError(w, apierrors.NewServiceUnavailable(fmt.Sprintf("error trying to reach %s: %v", what, err)))
	}
}

// WriteError answers as the API server would.
func WriteError(w http.ResponseWriter, err error) {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		known = apierrors.NewServiceUnavailable(err.Error())
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	writeJSON(w, int(status.Code), status)
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The caller has gone.
}

package clusterupgrade

import (
	"crypto/rand"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// relay lends Helm the Job's connection, and repeats the requests that the API server refuses only for
// the moment. Helm gives up at the first refusal, and each try leaves a failed revision behind. Its
// writes can be repeated: they state an outcome, and a second creation is refused.
type relay struct {
	// address is on loopback, and its random path is the secret that admits a caller.
	address string
	server  *http.Server
	// troubled says that some request got no answer, or one that another try might not get.
	troubled atomic.Bool
}

var lastingErrors = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity}

func startRelay(config *rest.Config) (*relay, error) {
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	secret := "/" + rand.Text()
	r := &relay{address: "http://" + listener.Addr().String() + secret}
	r.server = &http.Server{
		ReadHeaderTimeout: time.Minute,
		Handler: http.StripPrefix(secret, &httputil.ReverseProxy{
			Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport:     kube.Retrying(transport, func(*http.Request) bool { return true }),
			FlushInterval: -1,
			ModifyResponse: func(response *http.Response) error {
				if response.StatusCode >= http.StatusBadRequest && !slices.Contains(lastingErrors, response.StatusCode) {
					r.troubled.Store(true)
				}
				return nil
			},
			ErrorLog: log.New(r, "", 0),
		}),
	}
	go func() { _ = r.server.Serve(listener) }() // It ends with stop.
	return r, nil
}

// Write takes the proxy's log of requests that broke off. Helm reports what came of them.
func (r *relay) Write(line []byte) (int, error) {
	r.troubled.Store(true)
	return len(line), nil
}

func (r *relay) stop() { _ = r.server.Close() }

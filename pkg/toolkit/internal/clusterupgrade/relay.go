package clusterupgrade

import (
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// startRelay lends Helm the Job's connection, and repeats the requests that the API server refuses in
// passing. Helm gives up at the first refusal, and each try leaves a failed revision behind. Its
// writes can be repeated: they state an outcome, and a second creation is refused.
// The address is on loopback, and its random path is the secret that admits a caller.
func startRelay(config *rest.Config) (address string, stop func(), err error) {
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	secret := "/" + rand.Text()
	server := &http.Server{
		ReadHeaderTimeout: time.Minute,
		Handler: http.StripPrefix(secret, &httputil.ReverseProxy{
			Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport:     kube.Persistent(transport, func(*http.Request) bool { return true }),
			FlushInterval: -1,
			// Helm reports what goes wrong.
			ErrorLog: log.New(io.Discard, "", 0),
		}),
	}
	go func() { _ = server.Serve(listener) }() // It ends with stop.
	return "http://" + listener.Addr().String() + secret, func() { _ = server.Close() }, nil
}

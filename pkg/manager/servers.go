package manager

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/metrics"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
	"github.com/harvester/upgrade-manager/pkg/webhook"
)

const shutdownGrace = 5 * time.Second

type server struct {
	listener net.Listener
	handler  http.Handler
}

func listen(address string, handler http.Handler) (*server, error) {
	listener, err := net.Listen("tcp", netutil.BracketIPv6(address))
	if err != nil {
		return nil, err
	}
	return &server{listener: listener, handler: handler}, nil
}

// listenForProbes answers for the process alone. A manager that is not leading, or is waiting
// for the API server to come back, is healthy, and restarting it would not help.
func listenForProbes(address string) (*server, error) {
	mux := http.NewServeMux()
	for _, path := range []string{"/healthz", "/readyz"} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	}
	return listen(address, mux)
}

func listenForScrapes(config *rest.Config, address string) (*server, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.Handler(client))
	return listen(address, mux)
}

func listenForAdmission(ctx context.Context, config *rest.Config, address, certDir string) (*server, error) {
	// Read for each connection, so that a renewed certificate needs no restart.
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
		return &pair, err
	}
	if _, err := certificate(nil); err != nil {
		return nil, fmt.Errorf("read the webhook's certificate (ENABLE_WEBHOOKS=false runs without one): %w", err)
	}
	validator, err := webhook.NewValidator(config, webhook.Options{})
	if err != nil {
		return nil, err
	}
	admission, err := listen(address, validator)
	if err != nil {
		return nil, err
	}
	go validator.Watch(ctx)
	admission.listener = tls.NewListener(admission.listener, &tls.Config{GetCertificate: certificate, MinVersion: tls.VersionTLS12})
	return admission, nil
}

// serve answers until ctx ends, and then lets the requests under way finish.
func (s *server) serve(ctx context.Context) error {
	httpServer := &http.Server{Handler: s.handler, ReadHeaderTimeout: 10 * time.Second}
	ended := make(chan error, 1)
	go func() { ended <- httpServer.Serve(s.listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := httpServer.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return httpServer.Close()
}

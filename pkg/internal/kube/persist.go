package kube

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"

	"k8s.io/client-go/rest"
)

var errPassing = errors.New("the API server's refusal may pass")

// WithPersistentReads gives a configuration whose reads and dry runs ride out a few refusals. Work
// that needs dozens of reads to succeed in a row would never end on an API server that fails one in five.
func WithPersistentReads(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return Persistent(next, func(request *http.Request) bool {
			return request.Method == http.MethodGet || request.URL.Query().Has("dryRun")
		})
	})
	return config
}

// Persistent sends the requests that are safe to repeat again, for about a second, while the API
// server is overloaded or times out. An outage is left to the caller, who can report it.
func Persistent(next http.RoundTripper, safe func(*http.Request) bool) http.RoundTripper {
	return persistent{next, safe}
}

type persistent struct {
	next http.RoundTripper
	safe func(*http.Request) bool
}

func (p persistent) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if !p.safe(request) {
		return p.next.RoundTrip(request)
	}
	var body []byte
	if request.Body != nil {
		body, err = io.ReadAll(request.Body)
		if err = errors.Join(err, request.Body.Close()); err != nil {
			return nil, err
		}
	}
	_ = Retry(func(err error) bool { return errors.Is(err, errPassing) }, func() error {
		if response != nil {
			_ = response.Body.Close()
		}
		attempt := request.Clone(request.Context())
		if len(body) > 0 {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		if response, err = p.next.RoundTrip(attempt); err == nil && mayPass(response) {
			return errPassing
		}
		return err
	})
	return response, err
}

// mayPass leaves an answer that names a time to wait to client-go, which honours it.
func mayPass(response *http.Response) bool {
	passing := []int{http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusGatewayTimeout}
	return slices.Contains(passing, response.StatusCode) && response.Header.Get("Retry-After") == ""
}

// WrappedRoundTripper lets client-go reach the transport, to close idle connections.
func (p persistent) WrappedRoundTripper() http.RoundTripper { return p.next }

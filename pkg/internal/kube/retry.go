package kube

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// Retry repeats an attempt for about a second at most, while its error is worth another try. It is
// not client-go's helper, which reports an attempt that was cancelled or timed out as a success.
func Retry(worthAnotherTry func(error) bool, attempt func() error) (err error) {
	backoff := wait.Backoff{Steps: 10, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}
	_ = wait.ExponentialBackoff(backoff, func() (bool, error) {
		err = attempt()
		return err == nil || !worthAnotherTry(err), nil
	})
	return err
}

// NewBackoff spaces the tries of work that never gives up: from 100 ms, doubling up to 5 s.
func NewBackoff() wait.Backoff {
	return wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 5 * time.Second, Steps: math.MaxInt}
}

// RetryOnConflict repeats a read-modify-write that lost to another writer.
func RetryOnConflict(attempt func() error) error { return Retry(apierrors.IsConflict, attempt) }

var errTransient = errors.New("the API server's error is transient")

// WithRetriedReads returns a configuration whose reads and dry runs ride out a few refusals. Work
// that needs dozens of reads to succeed in a row would never end on an API server that fails one in five.
func WithRetriedReads(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return Retrying(next, func(request *http.Request) bool {
			return request.Method == http.MethodGet || request.URL.Query().Has("dryRun")
		})
	})
	return config
}

// Retrying sends the requests that are safe to repeat again, for about a second, while the API
// server is overloaded or times out. An outage is left to the caller, who can report it.
func Retrying(next http.RoundTripper, safe func(*http.Request) bool) http.RoundTripper {
	return retrying{next, safe}
}

type retrying struct {
	next http.RoundTripper
	safe func(*http.Request) bool
}

func (r retrying) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if !r.safe(request) {
		return r.next.RoundTrip(request)
	}
	var body []byte
	if request.Body != nil {
		body, err = io.ReadAll(request.Body)
		if err = errors.Join(err, request.Body.Close()); err != nil {
			return nil, err
		}
	}
	_ = Retry(func(err error) bool { return errors.Is(err, errTransient) }, func() error {
		if response != nil {
			_ = response.Body.Close()
		}
		attempt := request.Clone(request.Context())
		if len(body) > 0 {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		if response, err = r.next.RoundTrip(attempt); err == nil && isTransient(response) {
			return errTransient
		}
		return err
	})
	return response, err
}

// isTransient is false for a reply with Retry-After, which client-go repeats itself.
func isTransient(response *http.Response) bool {
	transient := []int{http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusGatewayTimeout}
	return slices.Contains(transient, response.StatusCode) && response.Header.Get("Retry-After") == ""
}

// WrappedRoundTripper lets client-go reach the transport, to close idle connections.
func (r retrying) WrappedRoundTripper() http.RoundTripper { return r.next }

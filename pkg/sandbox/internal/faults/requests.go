package faults

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
)

const (
	errorShare     = 0.2
	lostReplyShare = 0.25
	// longestHang stands for the minute after which an API server gives up on a request.
	longestHang = 200 * time.Millisecond
)

var (
	errInjected = errors.New("injected by the sandbox")
	// resourcePath yields a request's resource and subresource. Names are left out of a decision's
	// key, because many differ from run to run.
	resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/)?([^/]+)(?:/[^/]+(/[^/]+)?)?`)
)

// call is one request of one of the upgrade's pods.
type call struct {
	*http.Request
	pod      *pod
	resource string
}

func (c call) String() string { return c.pod.role + " " + c.Method + " " + c.URL.Path }

func (c call) key() []string { return []string{c.pod.role, c.Method, c.resource} }

func (c call) writes() bool { return c.Method != http.MethodGet && !c.URL.Query().Has("dryRun") }

// Intercept is the front proxy's way to the faults. It touches only the requests of pods.
func (i *Injector) Intercept(w http.ResponseWriter, r *http.Request, _ string, next http.Handler) {
	c := call{Request: r, pod: i.pod(front.PodOf(r)), resource: r.URL.Path}
	if c.pod == nil {
		next.ServeHTTP(w, r)
		return
	}
	if match := resourcePath.FindStringSubmatch(r.URL.Path); match != nil {
		c.resource = match[1] + match[2]
	}
	i.countRequest(c.pod)
	switch {
	case i.refuse(w, c):
	case c.writes():
		i.write(w, c, next)
	case r.URL.Query().Get("watch") == "true" && i.chosen(StaleCache):
		i.watch(w, c, next)
	default:
		next.ServeHTTP(w, r)
	}
}

// refuse answers some requests with an error, and the API server never sees them.
func (i *Injector) refuse(w http.ResponseWriter, c call) (refused bool) {
	if !i.on(APIErrors) {
		return false
	}
	dice, _ := i.nextDice(APIErrors, c.key()...)
	if dice.Float64() >= errorShare {
		return false
	}
	answers := []*apierrors.StatusError{
		apierrors.NewTooManyRequests(errInjected.Error(), 0), apierrors.NewInternalError(errInjected), timeout(),
	}
	// No read ever conflicts.
	if c.Method != http.MethodGet {
		answers = append(answers, apierrors.NewConflict(schema.GroupResource{Resource: c.resource}, "", errInjected))
	}
	answer := answers[dice.IntN(len(answers))]
	switch {
	case apierrors.IsTimeout(answer):
		sleep(c.Context(), upTo(dice, longestHang))
	// With this header client-go tries again by itself, and the caller learns nothing.
	case apierrors.IsTooManyRequests(answer) && dice.IntN(4) == 0:
		w.Header().Set("Retry-After", "1")
	}
	i.Strike(APIErrors, "%d for %s", answer.Status().Code, c)
	front.WriteError(w, answer)
	return true
}

func timeout() *apierrors.StatusError { return apierrors.NewTimeoutError(errInjected.Error(), 0) }

// write holds a reply back until it is known whether the write was applied.
func (i *Injector) write(w http.ResponseWriter, c call, next http.Handler) {
	// A manager that died of renewing its Lease would never get to work.
	managerAtWork := c.pod.isManager() && !strings.HasPrefix(c.resource, "leases")
	if managerAtWork {
		i.freezeIfDue(c)
	}
	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, c.Request)
	if reply.Code < http.StatusMultipleChoices {
		if managerAtWork && i.on(CrashEveryWrite) {
			i.Strike(CrashEveryWrite, "after %s", c)
			c.pod.Kill()
			return
		}
		if i.loseReply(w, c) {
			return
		}
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // The caller has gone.
}

func (i *Injector) loseReply(w http.ResponseWriter, c call) (lost bool) {
	if !i.on(LostReply) {
		return false
	}
	dice, _ := i.nextDice(LostReply, c.key()...)
	if dice.Float64() >= lostReplyShare {
		return false
	}
	i.Strike(LostReply, "to %s", c)
	switch dice.IntN(3) {
	case 0:
		front.WriteError(w, apierrors.NewInternalError(errInjected))
	case 1:
		front.WriteError(w, timeout())
	default:
		panic(http.ErrAbortHandler) // This is how a handler breaks off its stream.
	}
	return true
}

package step

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// rehearsal is what the rehearsed steps of one run share.
type rehearsal struct {
	mutex sync.Mutex
	// changes are those that the record would have had.
	changes []func(*record.Record)
	// refused has the object of the last request that got each error code.
	refused map[int32]v1beta1.ObjectReference
}

// Rehearsed makes steps change nothing. Their writes are dry runs, which pass through admission;
// changes to the record stay in memory; a wait reads once and goes on; and a request that the API
// server keeps refusing is a Finding. What a step does outside the API server is its own concern.
func Rehearsed(steps ...Step) []Step {
	shared := &rehearsal{refused: map[int32]v1beta1.ObjectReference{}}
	rehearsed := make([]Step, len(steps))
	for i, step := range steps {
		rehearsed[i] = Step{Name: step.Name, Run: func(ctx context.Context, job *Job) (err error) {
			dry := *job
			dry.rehearsal, dry.Config = shared, rest.CopyConfig(job.Config)
			dry.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dryRuns{next, shared} })
			if dry.Client, err = kube.NewClient(dry.Config); err != nil {
				return err
			}
			dry.Records = record.NewStore(dry.Client)
			return dry.retry(ctx, step)
		}}
	}
	return rehearsed
}

// Rehearsing reports whether the steps are only being tried, so that no earlier one has had its effect.
func (j *Job) Rehearsing() bool { return j.rehearsal != nil }

func (r *rehearsal) remember(change func(*record.Record)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.changes = append(r.changes, change)
}

func (r *rehearsal) replay(onto *record.Record) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, change := range r.changes {
		change(onto)
	}
}

// lastingRefusals is how many tries, over about 3 s, outlast the refusals of an API server that is starting.
const lastingRefusals = 6

// refusal returns the finding for an answer to the request itself, and nil for trouble that passes.
func (r *rehearsal) refusal(err error) *Finding {
	var answer apierrors.APIStatus
	if r == nil || !errors.As(err, &answer) {
		return nil
	}
	status := answer.Status()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	switch object := r.refused[status.Code]; {
	// A webhook chooses its own code.
	case strings.Contains(status.Message, "denied the request"),
		slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}, status.Code):
		return &Finding{
			Object:  object,
			Message: "the API server refuses what the upgrade must do: " + status.Message,
			Remedy:  "remove the cause that the refusal gives, or exempt the upgrade from the policy or webhook that it names",
		}
	case status.Code == http.StatusNotFound:
		return ptr.To(Missing(object))
	}
	return nil
}

// Missing is the finding for an object that the upgrade needs and nobody will make.
func Missing(object v1beta1.ObjectReference) Finding {
	return Finding{
		Object:  object,
		Message: object.String() + " does not exist, and the upgrade needs it",
		Remedy:  "create it again, from a backup or after the one in another Harvester cluster of this version",
	}
}

type dryRuns struct {
	next      http.RoundTripper
	rehearsal *rehearsal
}

func (d dryRuns) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("dryRun", metav1.DryRunAll)
		request.URL.RawQuery = query.Encode()
		// The API server ignores the query of a deletion that has a body.
		if request.Method == http.MethodDelete && request.Body != nil {
			_ = request.Body.Close()
			request.Body, request.GetBody, request.ContentLength = nil, nil, 0
		}
	}
	response, err := d.next.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		d.rehearsal.mutex.Lock()
		defer d.rehearsal.mutex.Unlock()
		d.rehearsal.refused[int32(response.StatusCode)] = objectOf(request)
	}
	return response, err
}

var objectPath = regexp.MustCompile(`/(?:api|apis/([^/]+))/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?`)

// objectOf names a request's object, with its kind as kubectl takes it.
func objectOf(request *http.Request) v1beta1.ObjectReference {
	match := objectPath.FindStringSubmatch(request.URL.Path)
	if match == nil {
		return v1beta1.ObjectReference{Kind: "API", Name: request.URL.Path}
	}
	var created metav1.PartialObjectMetadata
	if request.GetBody != nil {
		if body, err := request.GetBody(); err == nil {
			_ = json.NewDecoder(body).Decode(&created) // The name is only for people.
		}
	}
	return v1beta1.ObjectReference{Kind: strings.TrimSuffix(match[3]+"."+match[1], "."), Namespace: match[2], Name: cmp.Or(match[4], created.Name)}
}

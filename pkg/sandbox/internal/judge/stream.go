package judge

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const retryInterval = 200 * time.Millisecond

// revision is a resourceVersion, read as etcd's count of writes.
type revision int64

func (r revision) String() string { return strconv.FormatInt(int64(r), 10) }

// observation is one write, or one fact that the sandbox reported.
type observation struct {
	// revision is 0 for what was there before the judge started.
	revision revision
	// arrived is zero unless the write came by a live watch.
	arrived time.Time
	source  *source
	key     string
	// object is nil for a deletion.
	object *object
	fact   any
}

// snapshot is every object of one kind at one revision.
type snapshot struct {
	revision revision
	objects  map[string]*object
}

// stream records every change to one kind.
type stream struct {
	source *source
	client rest.Interface
	log    *log

	// known is the state up to which the log is complete.
	known snapshot
	// end is the state that must be reached before the run is judged.
	end snapshot
}

// begin logs the objects that exist. A kind that is not served yet has none.
func (s *stream) begin(ctx context.Context, now revision) error {
	first, err := s.list(ctx, 0)
	if apierrors.IsNotFound(err) {
		first, err = snapshot{now, map[string]*object{}}, nil
	}
	s.known = first
	for key, o := range first.objects {
		s.log.add(observation{source: s.source, key: key, object: o})
	}
	return err
}

func (s *stream) noteEnd(ctx context.Context) (err error) {
	if s.end, err = s.list(ctx, 0); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// follow watches until the context ends. Errors pass: it goes on from where it was.
func (s *stream) follow(ctx context.Context) {
	for ctx.Err() == nil {
		// A restarted API server has forgotten the events from before its start.
		if err := s.watch(ctx); isForgotten(err) {
			if present, err := s.list(ctx, 0); err == nil && s.reach(ctx, present) == nil {
				continue
			}
		}
		pause(ctx, retryInterval)
	}
}

func isForgotten(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (s *stream) request() *rest.Request {
	request := s.client.Get().AbsPath(s.source.path).SetHeader("Accept", "application/json")
	if s.source.fields != "" {
		request.Param("fieldSelector", s.source.fields)
	}
	return request
}

func (s *stream) watch(ctx context.Context) error {
	body, err := s.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", s.known.revision.String()).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		arrived := time.Now()
		if event.Type == watch.Error {
			var status metav1.Status
			if err := json.Unmarshal(event.Object, &status); err != nil {
				return err
			}
			return &apierrors.StatusError{ErrStatus: status}
		}
		o, err := s.source.decode(event.Object)
		if err != nil {
			return err
		}
		switch event.Type {
		case watch.Added, watch.Modified:
			s.note(o.revision, arrived, o.key, o)
		case watch.Deleted:
			s.note(o.revision, arrived, o.key, nil)
		}
		s.known.revision = o.revision
	}
}

// note logs a write, unless it changed nothing that a rule reads.
func (s *stream) note(at revision, arrived time.Time, key string, o *object) {
	before := s.known.objects[key]
	if o == nil {
		delete(s.known.objects, key)
	} else {
		s.known.objects[key] = o
	}
	if before != nil && o != nil && before.identity == o.identity && reflect.DeepEqual(before.view, o.view) {
		return
	}
	s.log.add(observation{revision: at, arrived: arrived, source: s.source, key: key, object: o})
}

// reach logs the writes between what is known and a later state without a watch. etcd still has the
// states in between, so it halves the interval until each difference has its own revision.
func (s *stream) reach(ctx context.Context, goal snapshot) error {
	for s.known.revision < goal.revision {
		changed := differences(s.known.objects, goal.objects)
		if len(changed) == 0 || s.known.revision+1 == goal.revision {
			for _, key := range changed {
				s.note(goal.revision, time.Time{}, key, goal.objects[key])
			}
			s.known.revision = goal.revision
			break
		}
		halfway := (s.known.revision + goal.revision) / 2
		middle, err := s.list(ctx, halfway)
		if isForgotten(err) {
			// Compacted. Only a stream that was cut off for minutes can have missed writes that old.
			s.known.revision = halfway
			continue
		}
		if err == nil {
			err = s.reach(ctx, middle)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func differences(before, after map[string]*object) []string {
	var keys []string
	for key := range before {
		if after[key] == nil {
			keys = append(keys, key)
		}
	}
	for key, o := range after {
		if before[key] == nil || before[key].revision != o.revision {
			keys = append(keys, key)
		}
	}
	return keys
}

// list reads the kind as it was at a revision, or as it is now for 0.
func (s *stream) list(ctx context.Context, at revision) (snapshot, error) {
	request := s.request()
	if at != 0 {
		request.Param("resourceVersion", at.String()).Param("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	}
	body, err := request.DoRaw(ctx)
	if err != nil {
		return snapshot{}, fmt.Errorf("listing %s: %w", s.source.path, err)
	}
	var list struct {
		Metadata struct {
			ResourceVersion revision `json:",string"`
		}
		Items []json.RawMessage
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return snapshot{}, err
	}
	state := snapshot{list.Metadata.ResourceVersion, make(map[string]*object, len(list.Items))}
	for _, item := range list.Items {
		o, err := s.source.decode(item)
		if err != nil {
			return snapshot{}, fmt.Errorf("reading %s: %w", s.source.path, err)
		}
		state.objects[o.key] = o
	}
	return state, nil
}

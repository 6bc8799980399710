package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	expiryShare = 0.15
	// A watch is dropped after shortestWatch and up to watchSpread more.
	shortestWatch = 3 * time.Second
	watchSpread   = 20 * time.Second
	// backlog is how many chunks may be on their way before the API server has to wait.
	backlog = 4096
)

var (
	lags       = []time.Duration{0, 50 * time.Millisecond, 200 * time.Millisecond, 600 * time.Millisecond, 2 * time.Second}
	errDropped = errors.New("the watch was dropped")
)

// watch expires a watch, or else delays its events by the lag of its kind and drops it after a while.
func (i *Injector) watch(w http.ResponseWriter, c call, next http.Handler) {
	dice, _ := i.nextDice(StaleCache, c.key()...)
	if from := c.URL.Query().Get("resourceVersion"); dice.Float64() < expiryShare && from != "" && from != "0" {
		i.Strike(StaleCache, "expired %s", c)
		expire(w)
		return
	}
	ctx, cancel := context.WithTimeoutCause(c.Context(), shortestWatch+upTo(dice, watchSpread), errDropped)
	defer cancel()
	lagging := &laggingWriter{
		ResponseWriter: w, ctx: ctx, chunks: make(chan chunk, backlog),
		lag: lags[i.Dice(StaleCache, c.resource).IntN(len(lags))],
	}
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		lagging.deliver()
	}()
	// Deferred, because a proxy panics when its stream is cut.
	defer func() {
		close(lagging.chunks)
		<-delivered
		if errors.Is(context.Cause(ctx), errDropped) {
			i.Strike(StaleCache, "dropped %s, which lagged by %s", c, lagging.lag)
		}
	}()
	next.ServeHTTP(lagging, c.WithContext(ctx))
}

// expire answers as the API server does when it has forgotten the version to start from.
func expire(w http.ResponseWriter) {
	status := apierrors.NewResourceExpired("too old resource version: " + errInjected.Error()).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // The caller has gone.
		Type   watch.EventType `json:"type"`
		Object metav1.Status   `json:"object"`
	}{watch.Error, status})
}

type chunk struct {
	data []byte
	due  time.Time
}

// laggingWriter sends the header at once, and each part of the body late.
type laggingWriter struct {
	http.ResponseWriter
	ctx    context.Context
	lag    time.Duration
	chunks chan chunk
}

func (l *laggingWriter) WriteHeader(code int) {
	l.ResponseWriter.WriteHeader(code)
	_ = http.NewResponseController(l.ResponseWriter).Flush() // The caller has gone.
}

func (l *laggingWriter) Write(data []byte) (int, error) {
	select {
	case l.chunks <- chunk{bytes.Clone(data), time.Now().Add(l.lag)}:
		return len(data), nil
	case <-l.ctx.Done():
		return 0, l.ctx.Err()
	}
}

// deliver ends with the stream. What is still on its way when the watch is dropped is lost.
func (l *laggingWriter) deliver() {
	for next := range l.chunks {
		if !sleep(l.ctx, time.Until(next.due)) {
			return
		}
		// An error means that the caller has gone, which ends the context.
		_, _ = l.ResponseWriter.Write(next.data)
		_ = http.NewResponseController(l.ResponseWriter).Flush()
	}
}

package kube

import (
	"context"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

// Source is a set of objects whose changes are a reason to look again.
type Source func(ctx context.Context, client *Client) (watch.Interface, error)

// WatchAll is the objects of a kind in a namespace, or in all if it is empty, that match the label selectors.
func WatchAll[T any](kind Kind[T], namespace string, labelSelectors ...string) Source {
	return source(kind, namespace, metav1.ListOptions{LabelSelector: strings.Join(labelSelectors, ",")})
}

// WatchOne is one object, which need not exist yet.
func WatchOne[T any](kind Kind[T], namespace, name string) Source {
	return source(kind, namespace, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
}

func source[T any](kind Kind[T], namespace string, options metav1.ListOptions) Source {
	// A watch only prompts a live read, so it may begin at whatever the API server has in its cache.
	options.ResourceVersion = "0"
	return func(ctx context.Context, client *Client) (watch.Interface, error) {
		return kind.In(client, namespace).Watch(ctx, options)
	}
}

// Follow signals each change until ctx ends, and watches again whenever the watch breaks.
// The channel should hold one signal, which then stands for any number of changes.
func (s Source) Follow(ctx context.Context, client *Client, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	backoff := NewBackoff()
	for {
		if watcher, err := s(ctx, client); err != nil {
			logrus.WithError(err).Debug("Could not watch")
		} else {
			// Something may have changed while nothing was watching.
			signal()
			for event := range watcher.ResultChan() {
				if event.Type != watch.Error {
					backoff = NewBackoff()
				}
				signal()
			}
			watcher.Stop()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff.Step()):
		}
	}
}

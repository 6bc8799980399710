// Package watchloop repeats a piece of work whenever certain objects change. It is for the small loops
// that run whoever holds the managers' Lease. They read live, so it keeps only metadata.
package watchloop

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/util/panics"
)

const (
	passTimeout = time.Minute
	firstRetry  = 20 * time.Millisecond
	lastRetry   = 5 * time.Second
)

// Source is a set of objects to watch.
type Source struct {
	Resource                schema.GroupVersionResource
	Namespace, Name, Labels string
}

// The plans, and the record.
var (
	Plans  = Source{Resource: kube.UpgradePlans.GVR()}
	Record = Source{Resource: kube.ConfigMaps.GVR(), Namespace: contract.HarvesterNamespace, Name: record.Name}
)

// Loop is work, and what wakes it.
type Loop struct {
	Name    string
	Sources []Source
	// Pass runs at the start, after changes, and again after an error or a panic.
	Pass func(context.Context) error
}

// Run returns when ctx has ended and no pass is under way.
func (l Loop) Run(ctx context.Context, config *rest.Config) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	for _, source := range l.Sources {
		go source.follow(ctx, client, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	}
	delay, complaint := firstRetry, ""
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := l.passOnce(ctx); err == nil {
			delay, complaint = firstRetry, ""
		} else {
			if err.Error() != complaint && !apierrors.IsConflict(err) && ctx.Err() == nil {
				complaint = err.Error()
				logrus.WithError(err).Warnf("The upgrade manager's %s will try again", l.Name)
			}
			retry, delay = time.After(delay), min(2*delay, lastRetry)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
	return nil
}

// passOnce keeps a panic from ending the process, which may be Harvester's own.
func (l Loop) passOnce(ctx context.Context) (err error) {
	defer panics.AsError(&err, "panic")
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	return l.Pass(ctx)
}

// follow calls changed after every change, and after every list: an object that came and went
// while nothing was watching leaves no other trace.
func (s Source) follow(ctx context.Context, client metadata.Interface, changed func()) {
	objects := client.Resource(s.Resource).Namespace(s.Namespace)
	narrowed := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector = s.Labels
		if s.Name != "" {
			options.FieldSelector = "metadata.name=" + s.Name
		}
		return options
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &metav1.PartialObjectMetadata{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				defer changed()
				return objects.List(ctx, narrowed(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return objects.Watch(ctx, narrowed(options))
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
		},
	})
	informer.RunWithContext(ctx)
}

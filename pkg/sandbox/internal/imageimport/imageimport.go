// Package imageimport stands in for Harvester's image controller and CDI: it downloads a
// VirtualMachineImage, or takes its upload, into a claim of the same name.
package imageimport

import (
	"context"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

var images = schema.GroupVersionResource{Group: "harvesterhci.io", Version: "v1beta1", Resource: "virtualmachineimages"}

// Importer imports every image of a cluster.
type Importer struct {
	dir     string
	client  kubernetes.Interface
	dynamic dynamic.Interface
	cluster *standin.Cluster

	mu sync.Mutex
	// released is closed while imports may finish.
	released chan struct{}
	// lives has a context for each image, which ends with it.
	lives map[types.UID]context.Context
}

// New prepares an importer that keeps the claims' files under dir.
func New(config *rest.Config, dir string) (importer *Importer, err error) {
	importer = &Importer{dir: dir, released: make(chan struct{}), lives: map[types.UID]context.Context{}}
	close(importer.released)
	if importer.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if importer.cluster, err = standin.Connect(config); err != nil {
		return nil, err
	}
	importer.dynamic, err = dynamic.NewForConfig(config)
	return importer, err
}

// ClaimDir is the folder that holds a claim's files.
func (i *Importer) ClaimDir(claim *corev1.PersistentVolumeClaim) string {
	return filepath.Join(i.dir, string(claim.UID))
}

// Hold keeps imports from finishing until release is called.
func (i *Importer) Hold() (release func()) {
	released := make(chan struct{})
	i.mu.Lock()
	defer i.mu.Unlock()
	i.released = released
	return sync.OnceFunc(func() { close(released) })
}

func (i *Importer) awaitRelease(ctx context.Context) error {
	i.mu.Lock()
	released := i.released
	i.mu.Unlock()
	select {
	case <-released:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (i *Importer) lifeOf(image types.UID) context.Context {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.lives[image]
}

// Run imports images until ctx ends.
func (i *Importer) Run(ctx context.Context) error {
	var imports sync.WaitGroup
	defer imports.Wait()
	// The informer calls its handlers one at a time.
	cancels := map[types.UID]context.CancelFunc{}
	begin := func(object any) {
		job := &importJob{Importer: i}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.(*unstructured.Unstructured).Object, &job.image)
		if err != nil || cancels[job.image.UID] != nil || len(job.image.Status.Conditions) > 0 {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		cancels[job.image.UID] = cancel
		i.mu.Lock()
		i.lives[job.image.UID] = ctx
		i.mu.Unlock()
		imports.Add(1)
		go func() {
			defer imports.Done()
			job.run(ctx)
		}()
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(i.dynamic, images, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    begin,
		UpdateFunc: func(_, object any) { begin(object) },
		DeleteFunc: func(object any) {
			if image, ok := object.(metav1.Object); ok && cancels[image.GetUID()] != nil {
				cancels[image.GetUID()]()
			}
		},
	}); err != nil {
		return err
	}
	informer.Run(ctx.Done())
	return nil
}

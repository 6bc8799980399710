// Package kubelet stands in for the kubelets and kube-proxy. A pod of the toolkit's image runs
// its real command as a process; any other pod is only reported as running.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

const retryDelay = 250 * time.Millisecond

// Options say where pods run and what they connect to.
type Options struct {
	// Dir receives the pods' folders, and LogDir their output.
	Dir, LogDir string
	// BinDir holds the programs of the toolkit's image.
	BinDir    string
	Hosts     map[string]*host.Host
	Launchers *host.Launchers
	// ClaimDir gives the folder that holds a claim's files.
	ClaimDir func(*corev1.PersistentVolumeClaim) string
	// Kubeconfig writes the file through which a pod reaches the API server.
	Kubeconfig func(path, namespace, token string) error
	// Reach, if set, turns the address of a pod on a node into one that this process can dial.
	Reach func(node, address string) (string, error)
	// OnStart, if set, is told of each process that a container starts.
	OnStart func(PodRun, *process.Process)
}

// PodRun is one start of a container of the toolkit's image.
type PodRun struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Image     string `json:"image"`
	// Command is the program and its arguments as the pod's spec has them.
	Command []string `json:"command"`
	// Log is the path of the container's output.
	Log string `json:"log"`
}

type podFault struct {
	node, subcommand string
	exitCode         int
}

// Kubelet runs the pods of all nodes.
type Kubelet struct {
	opts     Options
	client   kubernetes.Interface
	factory  informers.SharedInformerFactory
	pods     listers.PodLister
	nodes    listers.NodeLister
	services listers.ServiceLister

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// network is the second byte of all pod addresses. networkLock keeps other sandboxes off it.
	network     byte
	networkLock net.Listener

	mu         sync.Mutex
	workers    map[types.UID]*podWorker
	addresses  int
	forwarders map[forwarderKey]net.Listener
	runs       []PodRun
	faults     []*podFault
	holds      []*PodHold
	usage      map[string]Usage
}

// New prepares a kubelet. config must be an administrator's.
func New(config *rest.Config, opts Options) (*Kubelet, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(opts.Dir, 0o700), os.MkdirAll(opts.LogDir, 0o700)); err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	core := factory.Core().V1()
	k := &Kubelet{
		opts: opts, client: client, factory: factory,
		pods: core.Pods().Lister(), nodes: core.Nodes().Lister(), services: core.Services().Lister(),
		workers: map[types.UID]*podWorker{}, forwarders: map[forwarderKey]net.Listener{}, usage: map[string]Usage{},
	}
	// 127.0.0.0/16 is the machine's own, and 127.128.0.0/9 holds the Services.
	for _, index := range rand.Perm(127) {
		k.network = byte(index + 1)
		if k.networkLock, err = net.Listen("unix", fmt.Sprintf("@upgrade-sandbox-pod-network-%d", k.network)); err == nil {
			k.ctx, k.cancel = context.WithCancel(context.Background())
			return k, nil
		}
	}
	return nil, fmt.Errorf("reserve addresses for pods: %w", err)
}

// Start begins to run pods. ctx bounds only the start.
func (k *Kubelet) Start(ctx context.Context) error {
	core := k.factory.Core().V1()
	taint, forward := k.loop(k.taintNodes), k.loop(k.forwardClusterIPs)
	err := errors.Join(
		onChange(core.Pods().Informer(), k.syncPod),
		onChange(core.Nodes().Informer(), func(*corev1.Node, bool) { taint() }),
		onChange(core.Services().Informer(), func(*corev1.Service, bool) { forward() }),
	)
	if err != nil {
		return err
	}
	k.factory.Start(k.ctx.Done())
	k.factory.WaitForCacheSync(ctx.Done())
	for _, h := range k.opts.Hosts {
		k.spawn(func() { k.reportNode(h) })
	}
	return ctx.Err()
}

// Stop kills every pod's processes and waits for them.
func (k *Kubelet) Stop() {
	k.cancel()
	k.factory.Shutdown()
	k.tasks.Wait()
	_ = k.networkLock.Close()
}

// PodRuns lists the containers started so far.
func (k *Kubelet) PodRuns() []PodRun {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.runs)
}

// FailPods makes the containers of a subcommand exit at once with a code. An empty node means every node.
func (k *Kubelet) FailPods(node, subcommand string, exitCode int) (undo func()) {
	fault := &podFault{node, subcommand, exitCode}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faults = append(k.faults, fault)
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.faults = slices.DeleteFunc(k.faults, func(other *podFault) bool { return other == fault })
	}
}

// noteRun records a start and returns the fault, if any, that takes its place.
func (k *Kubelet) noteRun(run PodRun) *podFault {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs = append(k.runs, run)
	for _, fault := range k.faults {
		if (fault.node == "" || fault.node == run.Node) && len(run.Command) > 1 && run.Command[1] == fault.subcommand {
			return fault
		}
	}
	return nil
}

// KillPod sends SIGKILL to a pod's processes.
func (k *Kubelet) KillPod(namespace, name string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range k.workers {
		if w.pod.Namespace == namespace && w.pod.Name == name && w.killProcesses() {
			return nil
		}
	}
	return fmt.Errorf("pod %s/%s has no running process", namespace, name)
}

// LogPath is the file that holds a container's output.
func (k *Kubelet) LogPath(namespace, pod, container string) string {
	return filepath.Join(k.opts.LogDir, fmt.Sprintf("%s_%s_%s.log", namespace, pod, container))
}

func (k *Kubelet) syncPod(pod *corev1.Pod, gone bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	w, h := k.workers[pod.UID], k.opts.Hosts[pod.Spec.NodeName]
	if w == nil {
		if h == nil || gone {
			return
		}
		k.addresses++
		w = k.newWorker(pod, h, net.IPv4(127, k.network, byte(k.addresses/250), byte(1+k.addresses%250)).String())
		k.workers[pod.UID] = w
		k.spawn(w.run)
	}
	switch {
	case gone:
		w.terminate(0)
		delete(k.workers, pod.UID)
	case pod.DeletionGracePeriodSeconds != nil:
		w.terminate(time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
	}
}

func (k *Kubelet) spawn(task func()) {
	k.tasks.Add(1)
	go func() {
		defer k.tasks.Done()
		task()
	}()
}

// loop runs sync, until it succeeds, after each call of the returned function.
func (k *Kubelet) loop(sync func() error) (wake func()) {
	woken := make(chan struct{}, 1)
	k.spawn(func() {
		for {
			select {
			case <-woken:
				k.retry(sync)
			case <-k.ctx.Done():
				return
			}
		}
	})
	return func() { signal(woken) }
}

// retry repeats an action until it succeeds or the kubelet stops.
func (k *Kubelet) retry(action func() error) {
	for action() != nil && sleep(k.ctx, retryDelay) {
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep reports whether the whole time has passed.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func onChange[T interface{ GetUID() types.UID }](informer cache.SharedIndexInformer, handle func(object T, gone bool)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { handle(object.(T), false) },
		UpdateFunc: func(old, object any) {
			// After a broken watch, an object's successor of the same name arrives as an update.
			if old.(T).GetUID() != object.(T).GetUID() {
				handle(old.(T), true)
			}
			handle(object.(T), false)
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			handle(object.(T), true)
		},
	})
	return err
}

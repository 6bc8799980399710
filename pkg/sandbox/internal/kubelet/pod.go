package kubelet

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

// A kubelet gives a container this long to stop even when its pod is deleted with no grace.
const minimumGrace = 2 * time.Second

// podWorker takes one pod from its binding to its removal.
type podWorker struct {
	k       *Kubelet
	host    *host.Host
	pod     *corev1.Pod
	ip      string
	dir     string
	sandbox *host.Pod
	// wanted ends when the pod is deleted, and graced when its time to stop has run out.
	wanted, graced    context.Context
	unwant, endGrace  context.CancelFunc
	inits, containers []*container
	dirty             chan struct{}

	// mu guards what follows, and the containers' status and process.
	mu              sync.Mutex
	reason, message string
	published       corev1.PodStatus
}

func (k *Kubelet) newWorker(pod *corev1.Pod, h *host.Host, ip string) *podWorker {
	w := &podWorker{k: k, host: h, pod: pod, ip: ip, dir: filepath.Join(k.opts.Dir, string(pod.UID)), dirty: make(chan struct{}, 1)}
	w.graced, w.endGrace = context.WithCancel(k.ctx)
	w.wanted, w.unwant = context.WithCancel(w.graced)
	for _, spec := range pod.Spec.InitContainers {
		w.inits = append(w.inits, w.newContainer(spec, true))
	}
	for _, spec := range pod.Spec.Containers {
		w.containers = append(w.containers, w.newContainer(spec, false))
	}
	return w
}

func (w *podWorker) terminate(grace time.Duration) {
	w.unwant()
	time.AfterFunc(max(grace, minimumGrace), w.endGrace)
}

func (w *podWorker) run() {
	defer os.RemoveAll(w.dir)
	if _, err := w.host.Booted(w.k.ctx); err != nil {
		return
	}
	w.sandbox = w.host.AddPod(w.pod.Namespace, w.pod.Name, string(w.pod.UID))
	defer w.sandbox.Remove()

	if !isFinal(w.pod.Status.Phase) {
		published := make(chan struct{})
		go func() {
			defer close(published)
			for range w.dirty {
				w.k.retry(w.publish)
			}
		}()
		w.runContainers()
		signal(w.dirty)
		close(w.dirty)
		<-published
	}
	w.sandbox.Stop()

	<-w.wanted.Done()
	if _, err := w.host.Booted(w.k.ctx); err != nil {
		return
	}
	w.k.retry(func() error {
		return unlessObsolete(w.k.client.CoreV1().Pods(w.pod.Namespace).Delete(w.k.ctx, w.pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(w.pod.UID)),
		}))
	})
}

// runContainers returns when no container will run again.
func (w *podWorker) runContainers() {
	var node *corev1.Node
	w.k.retry(func() (err error) {
		node, err = w.k.nodes.Get(w.host.Name())
		return err
	})
	if node == nil {
		return
	}
	if reason, message := rejection(w.pod, node); reason != "" {
		w.change(func() { w.reason, w.message = reason, message })
		return
	}
	for _, c := range w.inits {
		if !c.run() {
			return
		}
	}
	var running sync.WaitGroup
	for _, c := range w.containers {
		running.Add(1)
		go func() {
			defer running.Done()
			c.run()
		}()
	}
	running.Wait()
}

// rejection is the kubelet's own check, which also meets the pods that bypass the scheduler.
func rejection(pod *corev1.Pod, node *corev1.Node) (reason, message string) {
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches || err != nil {
		return "NodeAffinity", "Pod was rejected: Predicate NodeAffinity failed"
	}
	if _, found := corev1helpers.FindMatchingUntoleratedTaint(node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoExecute
	}); found {
		return "TaintToleration", "Pod was rejected: Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"
	}
	return "", ""
}

// change alters the pod's state and has it published.
func (w *podWorker) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	signal(w.dirty)
}

func (w *podWorker) killProcesses() (killed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range slices.Concat(w.inits, w.containers) {
		if c.process != nil {
			c.process.Kill()
			killed = true
		}
	}
	return killed
}

func (w *podWorker) publish() error {
	status := w.status()
	if equality.Semantic.DeepEqual(status, w.published) {
		return nil
	}
	// The UID keeps the patch off a later pod of the same name.
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{metav1.ObjectMeta{UID: w.pod.UID}, status})
	if err != nil {
		return err
	}
	_, err = w.k.client.CoreV1().Pods(w.pod.Namespace).Patch(w.k.ctx, w.pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if unlessObsolete(err) != nil {
		return err
	}
	w.published = status
	return nil
}

func (w *podWorker) status() corev1.PodStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := metav1.Now()
	status := corev1.PodStatus{
		Phase: w.phase(), Reason: w.reason, Message: w.message, StartTime: w.published.StartTime,
		HostIP: "127.0.0.1", PodIP: w.ip, PodIPs: []corev1.PodIP{{IP: w.ip}},
	}
	if status.StartTime == nil {
		status.StartTime = &now
	}
	for _, c := range w.inits {
		status.InitContainerStatuses = append(status.InitContainerStatuses, c.status)
	}
	for _, c := range w.containers {
		status.ContainerStatuses = append(status.ContainerStatuses, c.status)
	}
	ready := all(w.containers, func(c *container) bool { return c.status.Ready })
	for index, condition := range []struct {
		kind corev1.PodConditionType
		met  bool
	}{{corev1.PodInitialized, all(w.inits, (*container).succeeded)}, {corev1.ContainersReady, ready}, {corev1.PodReady, ready}} {
		next := corev1.PodCondition{Type: condition.kind, Status: corev1.ConditionFalse, LastTransitionTime: now}
		if condition.met {
			next.Status = corev1.ConditionTrue
		}
		if index < len(w.published.Conditions) && w.published.Conditions[index].Status == next.Status {
			next = w.published.Conditions[index]
		}
		status.Conditions = append(status.Conditions, next)
	}
	return status
}

func (w *podWorker) phase() corev1.PodPhase {
	switch {
	case w.reason != "", slices.ContainsFunc(w.inits, func(c *container) bool { return c.finished && !c.succeeded() }):
		return corev1.PodFailed
	case all(w.containers, (*container).succeeded):
		return corev1.PodSucceeded
	case all(w.containers, func(c *container) bool { return c.finished }):
		return corev1.PodFailed
	case all(w.containers, func(c *container) bool { return c.starts > 0 }):
		return corev1.PodRunning
	}
	return corev1.PodPending
}

func all(containers []*container, test func(*container) bool) bool {
	return !slices.ContainsFunc(containers, func(c *container) bool { return !test(c) })
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

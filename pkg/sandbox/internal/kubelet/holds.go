package kubelet

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A kubelet tells of a volume that it cannot mount in an event, and not in the pod's status.
const failedMount = "FailedMount"

// PodHold keeps containers from starting.
type PodHold struct {
	node, run, reason, message string
	reached, released          chan struct{}
	reach, release             func()
}

// Reached is closed once a container waits at the hold.
func (h *PodHold) Reached() <-chan struct{} { return h.reached }

// Release lets waiting and later containers start.
func (h *PodHold) Release() { h.release() }

// HoldPods keeps the containers that run a program or a subcommand from starting. An empty node means
// every node. With a reason, such as ImagePullBackOff or FailedMount, the kubelet complains of them.
func (k *Kubelet) HoldPods(node, run, reason, message string) *PodHold {
	hold := &PodHold{node: node, run: run, reason: reason, message: message, reached: make(chan struct{}), released: make(chan struct{})}
	hold.reach = sync.OnceFunc(func() { close(hold.reached) })
	hold.release = sync.OnceFunc(func() { close(hold.released) })
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holds = append(k.holds, hold)
	return hold
}

// passHolds returns once nothing holds the container, or its pod is deleted.
func (c *container) passHolds() {
	w := c.w
	// The list may grow during a wait, and never shrinks.
	for index := 0; ; index++ {
		w.k.mu.Lock()
		holds := w.k.holds
		w.k.mu.Unlock()
		if index == len(holds) {
			return
		}
		hold := holds[index]
		if (hold.node == "" || hold.node == w.host.Name()) && slices.Contains(slices.Concat(c.spec.Command, c.spec.Args), hold.run) {
			c.waitAt(hold)
		}
	}
}

func (c *container) waitAt(hold *PodHold) {
	w := c.w
	select {
	case <-hold.released:
		return
	default:
	}
	w.change(func() {
		if hold.reason != "" && hold.reason != failedMount {
			c.status.State = waiting(hold.reason, hold.message)
		}
	})
	if hold.reason == failedMount {
		w.k.retry(func() error {
			_, err := w.k.client.CoreV1().Events(w.pod.Namespace).Create(w.k.ctx, &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{GenerateName: w.pod.Name + "."},
				InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: w.pod.Namespace, Name: w.pod.Name, UID: w.pod.UID},
				Type:           corev1.EventTypeWarning, Reason: hold.reason, Message: hold.message, LastTimestamp: metav1.Now(),
			}, metav1.CreateOptions{})
			return unlessObsolete(err)
		})
	}
	hold.reach()
	select {
	case <-hold.released:
	case <-w.wanted.Done():
	}
}

package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	firstUnprivilegedPort = 1024
	anyLoopbackPort       = "127.0.0.1:0"
)

var serviceURL = regexp.MustCompile(`http://([a-z][a-z0-9-]*)\.([a-z0-9-]+)(?:\.svc(?:\.cluster\.local)?)?(?::(\d+))?(/|$)`)

// forwarderKey says where a forwarder listens and to which Service port it leads.
type forwarderKey struct{ address, namespace, service, port string }

// Endpoint picks a ready pod behind a Service's port, which is a number, a name, or empty for the first.
func (k *Kubelet) Endpoint(namespace, name, port string) (address string, err error) {
	service, err := k.services.Services(namespace).Get(name)
	if err != nil {
		return "", err
	}
	index := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return port == "" || port == p.Name || port == strconv.Itoa(int(p.Port))
	})
	if index < 0 {
		return "", apierrors.NewServiceUnavailable(fmt.Sprintf("no service port %s found for service %q", port, name))
	}
	pods, err := k.pods.Pods(namespace).List(labels.SelectorFromSet(service.Spec.Selector))
	if err != nil {
		return "", err
	}
	type endpoint struct{ node, address string }
	var ready []endpoint
	for _, pod := range pods {
		target, ok := containerPort(service.Spec.Ports[index].TargetPort, pod.Spec.Containers...)
		if ok && len(service.Spec.Selector) > 0 && IsReady(pod) {
			ready = append(ready, endpoint{pod.Spec.NodeName, net.JoinHostPort(pod.Status.PodIP, target)})
		}
	}
	if len(ready) == 0 {
		return "", apierrors.NewServiceUnavailable(fmt.Sprintf("no endpoints available for service %q", name))
	}
	chosen := ready[rand.IntN(len(ready))]
	if k.opts.Reach != nil {
		return k.opts.Reach(chosen.node, chosen.address)
	}
	return chosen.address, nil
}

// IsReady reports whether a pod is fit to get a Service's traffic.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// mapServiceURLs does the job of the cluster's DNS for the URLs in a value.
func (w *podWorker) mapServiceURLs(value string) string {
	policy := w.pod.Spec.DNSPolicy
	resolves := policy == corev1.DNSClusterFirstWithHostNet || policy == corev1.DNSClusterFirst && !w.pod.Spec.HostNetwork
	return serviceURL.ReplaceAllStringFunc(value, func(url string) string {
		match := serviceURL.FindStringSubmatch(url)
		key := forwarderKey{address: anyLoopbackPort}
		if resolves {
			key.service, key.namespace, key.port = match[1], match[2], cmp.Or(match[3], "80")
		}
		address, err := w.k.forward(key)
		if err != nil {
			address = anyLoopbackPort // Nothing answers there.
		}
		return "http://" + address + match[4]
	})
}

// forwardClusterIPs listens on the cluster IP of each Service, for the ports that need no privilege.
func (k *Kubelet) forwardClusterIPs() error {
	services, err := k.services.List(labels.Everything())
	wanted := map[forwarderKey]bool{}
	for _, service := range services {
		for _, port := range service.Spec.Ports {
			if number := strconv.Itoa(int(port.Port)); port.Port >= firstUnprivilegedPort && net.ParseIP(service.Spec.ClusterIP).IsLoopback() {
				wanted[forwarderKey{net.JoinHostPort(service.Spec.ClusterIP, number), service.Namespace, service.Name, number}] = true
			}
		}
	}
	k.mu.Lock()
	for key, listener := range k.forwarders {
		if key.address != anyLoopbackPort && !wanted[key] {
			_ = listener.Close()
			delete(k.forwarders, key)
		}
	}
	k.mu.Unlock()
	for key := range wanted {
		_, forwardErr := k.forward(key)
		err = errors.Join(err, forwardErr)
	}
	return err
}

func (k *Kubelet) forward(key forwarderKey) (address string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if listener := k.forwarders[key]; listener != nil {
		return listener.Addr().String(), nil
	}
	listener, err := net.Listen("tcp", key.address)
	if err != nil {
		return "", err
	}
	k.forwarders[key] = listener
	context.AfterFunc(k.ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go k.relay(client, key)
		}
	}()
	return listener.Addr().String(), nil
}

func (k *Kubelet) relay(client net.Conn, key forwarderKey) {
	defer client.Close()
	address, err := k.Endpoint(key.namespace, key.service, key.port)
	if err != nil {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

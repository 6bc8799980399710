package steptest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// KubeVirt answers requests to start and stop the VMs of the default namespace.
type KubeVirt struct {
	cluster *Cluster
	// Refuse, if set, may give an HTTP status with which to refuse a request such as "stop db" or "healthz".
	Refuse func(request string) int

	mutex   sync.Mutex
	granted []string
}

// KubeVirt returns a double whose Intercept serves a pod.
func (c *Cluster) KubeVirt() *KubeVirt { return &KubeVirt{cluster: c} }

// RunVM puts a running VM on a node. Spec is the fields of a YAML mapping.
func (c *Cluster) RunVM(name, node, spec string) {
	c.t.Helper()
	c.Put(`
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: %s, namespace: default}
spec: {runStrategy: Always, template: {spec: {domain: {devices: {}}, %[3]s}}}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstance
metadata: {name: %[1]s, namespace: default, labels: {kubevirt.io/nodeName: %[2]s}}
spec: {domain: {devices: {}}, %[3]s}
status: {phase: Running, nodeName: %[2]s}`, name, node, spec)
}

// Granted lists the requests that changed a VM, such as "stop db".
func (k *KubeVirt) Granted() []string {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return slices.Clone(k.granted)
}

// Intercept serves KubeVirt's aggregated API and passes all else on.
func (k *KubeVirt) Intercept(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	path, ours := strings.CutPrefix(request.URL.Path, "/apis/subresources.kubevirt.io/v1/")
	if !ours {
		return next.RoundTrip(request)
	}
	name, action, _ := strings.Cut(strings.TrimPrefix(path, "namespaces/default/virtualmachines/"), "/")
	status, err := k.serve(action, name)
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "text/plain")
	reply.WriteHeader(status)
	return reply.Result(), err
}

func (k *KubeVirt) serve(action, name string) (int, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	request := strings.TrimSpace(action + " " + name)
	if k.Refuse != nil {
		if status := k.Refuse(request); status != 0 {
			return status, nil
		}
	}
	if request == "healthz" {
		return http.StatusOK, nil
	}
	ctx := context.Background()
	vm, err := foreign.VMs.In(k.cluster.Client, "default").Find(ctx, name)
	if vm == nil {
		return http.StatusNotFound, err
	}
	strategy := map[string]string{"start": "Always", "stop": "Halted"}[action]
	if vm.Spec.RunStrategy == strategy {
		return http.StatusConflict, nil
	}
	k.granted = append(k.granted, request)
	err = k.cluster.TryPut("{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s, namespace: default}, spec: {runStrategy: %s}}", name, strategy)
	if err == nil && action == "stop" {
		err = foreign.VMIs.In(k.cluster.Client, "default").Delete(ctx, name, "")
	}
	if err == nil && action == "start" {
		err = k.cluster.TryPut("{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: %s, namespace: default}, spec: {domain: {devices: {}}}}", name)
	}
	if err != nil {
		return http.StatusInternalServerError, fmt.Errorf("%s: %w", request, err)
	}
	return http.StatusAccepted, nil
}

package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Pod is a pod's sandbox in the host's container runtime.
type Pod struct {
	host       *Host
	sandbox    criSandbox
	containers map[string]*criContainer
}

const (
	containerRunning = "CONTAINER_RUNNING"
	sandboxReady     = "SANDBOX_READY"
)

type criMetadata struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	UID       string `json:"uid,omitempty"`
	Attempt   int    `json:"attempt"`
}

type criSandbox struct {
	ID        string            `json:"id"`
	Metadata  criMetadata       `json:"metadata"`
	State     string            `json:"state"`
	CreatedAt string            `json:"createdAt"`
	Labels    map[string]string `json:"labels"`
}

type criContainer struct {
	criSandbox
	PodSandboxID string `json:"podSandboxId"`
	Image        struct {
		Image string `json:"image"`
	} `json:"image"`
	ImageRef string `json:"imageRef"`
	// Only "crictl inspect" shows the exit code.
	exitCode int
	// Only ctr shows the image's name.
	imageName string
}

type criImage struct {
	ID          string   `json:"id"`
	RepoTags    []string `json:"repoTags"`
	RepoDigests []string `json:"repoDigests"`
	Size        string   `json:"size"`
	Pinned      bool     `json:"pinned"`
}

func criID(parts ...any) string {
	return strings.TrimPrefix(digest(fmt.Append(nil, parts...)), "sha256:")
}

func criNow() string { return strconv.FormatInt(time.Now().UnixNano(), 10) }

// AddPod makes a pod's sandbox.
func (h *Host) AddPod(namespace, name, uid string) *Pod {
	pod := &Pod{host: h, containers: map[string]*criContainer{}, sandbox: criSandbox{
		ID: criID(uid), State: sandboxReady, CreatedAt: criNow(),
		Metadata: criMetadata{Name: name, Namespace: namespace, UID: uid},
		Labels: map[string]string{
			"io.kubernetes.pod.name": name, "io.kubernetes.pod.namespace": namespace, "io.kubernetes.pod.uid": uid,
		},
	}}
	h.update(func() { h.pods[uid] = pod })
	return pod
}

// StartContainer notes that a container runs. The host does not boot again until exited has been called.
func (p *Pod) StartContainer(name, image string, attempt int) (exited func(code int)) {
	container := &criContainer{PodSandboxID: p.sandbox.ID, ImageRef: p.host.Pull(image), imageName: Qualify(image), criSandbox: criSandbox{
		ID: criID(p.sandbox.ID, name, attempt), State: containerRunning, CreatedAt: criNow(),
		Metadata: criMetadata{Name: name, Attempt: attempt}, Labels: maps.Clone(p.sandbox.Labels),
	}}
	container.Image.Image = container.ImageRef
	container.Labels["io.kubernetes.container.name"] = name
	p.host.update(func() { p.containers[name] = container })
	return func(code int) {
		p.host.update(func() { container.State, container.exitCode = "CONTAINER_EXITED", code })
	}
}

// Stop ends the sandbox of a pod that has finished.
func (p *Pod) Stop() { p.host.update(func() { p.sandbox.State = "SANDBOX_NOTREADY" }) }

// Remove forgets the pod and its containers.
func (p *Pod) Remove() { p.host.update(func() { delete(p.host.pods, p.sandbox.Metadata.UID) }) }

// runsContainers needs the lock.
func (h *Host) runsContainers() bool {
	_, containers := h.runtimeObjects()
	return slices.ContainsFunc(containers, func(c criContainer) bool { return c.State == containerRunning })
}

func (h *Host) listRuntime() ([]criSandbox, []criContainer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.runtimeObjects()
}

// runtimeObjects needs the lock.
func (h *Host) runtimeObjects() ([]criSandbox, []criContainer) {
	sandboxes, containers := []criSandbox{}, []criContainer{}
	for _, pod := range h.pods {
		sandboxes = append(sandboxes, pod.sandbox)
		for _, container := range pod.containers {
			containers = append(containers, *container)
		}
	}
	return sandboxes, containers
}

func crictl(c *call) (string, error) {
	set := flags()
	endpoint := set.StringP("runtime-endpoint", "r", "", "")
	set.StringP("image-endpoint", "i", "", "")
	set.StringP("timeout", "t", "", "")
	output := set.StringP("output", "o", "", "")
	all := set.BoolP("all", "a", false, "")
	if set.Parse(c.args) != nil {
		return "", c.unsupported()
	}
	if *endpoint != "unix://"+criSocket {
		return "", fmt.Errorf("connect to endpoint %q: no such file or directory", *endpoint)
	}
	h, verb := c.host, set.Arg(0)
	if verb == "rmi" && set.NArg() == 2 {
		return h.removeImage(set.Arg(1))
	}
	sandboxes, containers := h.listRuntime()

	switch {
	case *output != "json":
	case verb == "images" && set.NArg() == 1:
		return wrapped("images", h.criImages())
	case verb == "pods" && set.NArg() == 1:
		return wrapped("items", sandboxes)
	case verb == "ps" && set.NArg() == 1:
		return wrapped("containers", slices.DeleteFunc(containers, func(c criContainer) bool { return !*all && c.State != containerRunning }))
	case verb == "inspect" && set.NArg() == 2:
		index := slices.IndexFunc(containers, func(c criContainer) bool { return c.ID == set.Arg(1) })
		if index < 0 {
			return "", fmt.Errorf("rpc error: code = NotFound desc = container %q not found", set.Arg(1))
		}
		return wrapped("status", struct {
			criContainer
			ExitCode int `json:"exitCode"`
		}{containers[index], containers[index].exitCode})
	}
	return "", c.unsupported()
}

func (h *Host) criImages() []*criImage {
	images, byID, ids := []*criImage{}, map[string]*criImage{}, h.imageIDs()
	for _, tag := range slices.Sorted(maps.Keys(ids)) {
		id := ids[tag]
		if byID[id] == nil {
			byID[id] = &criImage{ID: id, RepoTags: []string{}, RepoDigests: []string{}, Size: "1048576"}
			images = append(images, byID[id])
		}
		if image := byID[id]; tag != id {
			image.RepoTags, image.Pinned = append(image.RepoTags, tag), image.Pinned || isPinned(tag)
		}
	}
	return images
}

func wrapped[T any](key string, value T) (string, error) {
	out, err := json.Marshal(map[string]T{key: value})
	return string(out) + "\n", err
}

package reboot

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/containerd"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

const containerExited = "CONTAINER_EXITED"

// cri asks the runtime and not the API server, which may be down.
type cri struct{ host *host.Host }

// container is one as crictl lists it.
type container struct {
	ID     string `json:"id"`
	State  string `json:"state"`
	Labels struct {
		Namespace string `json:"io.kubernetes.pod.namespace"`
		Pod       string `json:"io.kubernetes.pod.name"`
		Container string `json:"io.kubernetes.container.name"`
	} `json:"labels"`
}

func (c container) pod() Pod { return Pod{Namespace: c.Labels.Namespace, Name: c.Labels.Pod} }

// jobContainer returns nil if the runtime does not know it. A Job's containers are never restarted.
func (c cri) jobContainer(ctx context.Context, pod Pod) (*container, error) {
	return c.find(ctx, func(found *container) bool {
		return found.pod() == pod && found.Labels.Container == contract.JobContainer
	})
}

// anyVM names a pod in which a VM runs or is starting, if there is one.
func (c cri) anyVM(ctx context.Context) (string, error) {
	found, err := c.find(ctx, func(found *container) bool {
		return found.State != containerExited && strings.HasPrefix(found.Labels.Pod, "virt-launcher-")
	})
	if found == nil {
		return "", err
	}
	return found.Labels.Namespace + "/" + found.Labels.Pod, nil
}

func (c cri) find(ctx context.Context, matches func(*container) bool) (*container, error) {
	var reply struct{ Containers []*container }
	if err := c.ask(ctx, &reply, "ps", "-a", "-o", "json"); err != nil {
		return nil, err
	}
	for _, found := range reply.Containers {
		if found != nil && matches(found) {
			return found, nil
		}
	}
	return nil, nil
}

func (c cri) exitCode(ctx context.Context, id string) (int, error) {
	var reply struct{ Status struct{ ExitCode *int } }
	if err := c.ask(ctx, &reply, "inspect", "-o", "json", id); err != nil {
		return 0, err
	}
	if reply.Status.ExitCode == nil {
		return 0, fmt.Errorf("crictl shows no exit code for container %s", id)
	}
	return *reply.Status.ExitCode, nil
}

func (c cri) ask(ctx context.Context, reply any, args ...string) error {
	crictl := []string{containerd.BinDir + "/crictl", "--runtime-endpoint", "unix://" + containerd.Socket}
	output, err := c.host.Output(ctx, append(crictl, args...)...)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(output), reply); err != nil {
		return &host.CommandError{Args: append(crictl, args...), Err: fmt.Errorf("its output cannot be read: %w", err)}
	}
	return nil
}

package sandbox

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/census"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/judge"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

func (s *Sandbox) prepareFaults(context.Context) error {
	file, err := os.Create(s.path(logsDir, "faults.log"))
	if err != nil {
		return err
	}
	s.onClose(file.Close)
	s.faults = faults.New(faults.Options{
		Faults: s.opts.Faults, Seed: s.opts.Seed, Nodes: len(s.opts.Scenario.Nodes),
		Client: s.client, RestartAPIServer: s.RestartAPIServer, Logf: log.New(file, "", log.Ltime|log.Lmicroseconds).Printf,
	})
	return nil
}

func (s *Sandbox) armFaults(context.Context) error {
	var management []*host.Host
	for _, node := range s.opts.Scenario.Nodes {
		if node.Role == scenario.Management && !s.isGuest(node.Name) {
			management = append(management, s.hosts[node.Name])
		}
	}
	s.faults.Arm(management)
	return nil
}

var panicLine = regexp.MustCompile(`(?m)^panic: .*|^fatal error: .*|handler panicked.*`)

// panics searches the logs of a run with faults, where restarts are routine and would hide a program's own crash.
func (s *Sandbox) panics() (found []judge.Violation) {
	if len(s.opts.Faults) == 0 {
		return nil
	}
	pods, _ := os.ReadDir(s.path(logsDir, "pods")) // No pod may have run.
	names := []string{operatorLog}
	for _, pod := range pods {
		names = append(names, filepath.Join("pods", pod.Name()))
	}
	for _, name := range names {
		content, _ := os.ReadFile(s.path(logsDir, name))
		if line := panicLine.Find(content); line != nil {
			found = append(found, judge.Violation{Message: fmt.Sprintf("%s: %s", filepath.Join(logsDir, name), line)})
		}
	}
	return found
}

// Settle waits for what follows a plan's success, such as the start of its VMs and the collection of
// its garbage, and takes the end state for the report.
func (s *Sandbox) Settle(ctx context.Context) error {
	const limit = 3 * time.Minute
	var pending string
	var last census.State
	err := wait.PollUntilContextTimeout(ctx, 5*pollPeriod, limit, true, func(ctx context.Context) (bool, error) {
		state, name, err := census.Take(ctx, s.dynamic, s.hosts, slices.Concat(s.iso.Images.Source, s.iso.Images.Current))
		if pending = name; err != nil {
			pending = err.Error()
		}
		// The number of managers is the sandbox's own choice, and two-managers raises it.
		delete(state, "deployments.apps "+managerNamespace+"/"+chartName+"-controller-manager spec.replicas")
		// One look could fall between a neighbour's deleting an object and its making it again.
		if state != nil && maps.Equal(state, last) {
			s.endState = state
		}
		last = state
		return s.endState != nil, context.Cause(s.life)
	})
	if err != nil {
		return fmt.Errorf("the cluster did not settle (%s): %w", pending, err)
	}
	return nil
}

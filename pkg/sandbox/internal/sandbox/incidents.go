package sandbox

import (
	"context"
	"crypto/sha512"
	"fmt"
	"maps"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/incident"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
)

// stageIncidents lets the incidents strike that come before any plan.
func (s *Sandbox) stageIncidents(ctx context.Context) error {
	config := s.Config()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	s.incidents = incident.NewPlayer(s, client, s.opts.Scenario.Incidents)
	return s.incidents.Step(ctx)
}

// Incidents plays the scenario's incidents. Whoever drives the sandbox must keep calling its Step.
func (s *Sandbox) Incidents() *incident.Player { return s.incidents }

// HoldPods keeps the pods of a toolkit subcommand from starting. An empty node means every node.
func (s *Sandbox) HoldPods(node, run, reason, message string) *kubelet.PodHold {
	return s.kubelet.HoldPods(node, run, reason, message)
}

// RollBack takes a Helm release back to its previous revision.
func (s *Sandbox) RollBack(ctx context.Context, namespace, release string) error {
	return s.RunClient(ctx, "helm", "rollback", "--namespace="+namespace, "--", release)
}

// AnnotatePlans adds to the annotations that CreatePlan gives a plan.
func (s *Sandbox) AnnotatePlans(annotations map[string]string) {
	all := map[string]string{}
	maps.Copy(all, s.opts.Scenario.PlanAnnotations)
	maps.Copy(all, annotations)
	s.opts.Scenario.PlanAnnotations = all
}

// TryPlan is a dry run of the plan that CreatePlan makes. It does not create the Version.
func (s *Sandbox) TryPlan(ctx context.Context) error {
	return s.submitPlan(ctx, "dry-run", metav1.DryRunAll)
}

// ISOChecksum is the SHA-512 of the ISO as it is served.
func (s *Sandbox) ISOChecksum() (string, error) {
	content, err := os.ReadFile(s.iso.Path)
	return fmt.Sprintf("%x", sha512.Sum512(content)), err
}

// ManagerWrites counts the manager's requests to change something so far.
func (s *Sandbox) ManagerWrites() int {
	return s.front.Writes(managerUser) + s.front.Writes(harvesterUser)
}

package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/panics"
)

// snapshot is the cluster as the checks see it. Each field is filled by one input.
type snapshot struct {
	Request
	now      time.Time
	failures map[*input]error

	plans           []*v1beta1.UpgradePlan
	builtInUpgrades []*foreign.Upgrade
	settings        []*foreign.Setting
	source          source
	iso             isoReading

	nodes        []*corev1.Node
	machines     []*foreign.Machine
	kubelets     []kubelet
	certificates certificateSurvey

	rancherParts
	chartParts
	componentParts
	podParts
	storageParts
	backupParts
	vmParts
}

// An input reads one part of the snapshot.
type input struct {
	what string
	// after is an input whose part this one's read uses.
	after *input
	read  func(context.Context, *kube.Client, *snapshot) error
}

// read fills a snapshot with the inputs, each once, and all at the same time.
func read(ctx context.Context, client *kube.Client, request Request, inputs []*input) *snapshot {
	s := &snapshot{Request: request, now: time.Now(), failures: map[*input]error{}}
	s.stuck = sync.OnceValue(s.findStuckVMs)
	reads := map[*input]func() error{}
	for _, wanted := range inputs {
		for in := wanted; in != nil && reads[in] == nil; in = in.after {
			reads[in] = sync.OnceValue(func() error {
				if in.after != nil {
					if err := reads[in.after](); err != nil {
						return err
					}
				}
				if err := retry(ctx, func() error { return in.read(ctx, client, s) }); err != nil {
					return fmt.Errorf("reading %s: %w", in.what, err)
				}
				return nil
			})
		}
	}
	for _, start := range reads {
		go func() { _ = start() }()
	}
	for in, result := range reads {
		s.failures[in] = result()
	}
	return s
}

// retry makes up to three tries, unless an error is of a kind that lasts.
func retry(ctx context.Context, try func() error) (err error) {
	backoff := wait.Backoff{Steps: 3, Duration: 200 * time.Millisecond, Factor: 2}
	interrupted := wait.ExponentialBackoffWithContext(ctx, backoff, func(context.Context) (bool, error) {
		err = catchPanic(try)
		return err == nil || lasting(err), nil
	})
	return cmp.Or(err, interrupted)
}

func lasting(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || kube.IsGone(err) ||
		errors.Is(err, context.DeadlineExceeded)
}

// failure returns the error of the first of the inputs that could not be read.
func (s *snapshot) failure(inputs []*input) error {
	for _, in := range inputs {
		if err := s.failures[in]; err != nil {
			return err
		}
	}
	return nil
}

// unfinished returns the record of a half-upgraded cluster that no other plan is working on.
func (s *snapshot) unfinished() *record.Record {
	if !s.Record.HalfUpgraded() || s.failures[plans] != nil {
		return nil
	}
	busy := slices.ContainsFunc(s.plans, func(plan *v1beta1.UpgradePlan) bool {
		return s.Record.HeldBy(plan) && plan.UID != s.Plan.UID && !plan.Status.CurrentPhase.Terminal()
	})
	if busy {
		return nil
	}
	return s.Record
}

// resuming reports whether the plan takes up an unfinished upgrade.
func (s *snapshot) resuming() bool {
	unfinished := s.unfinished()
	return unfinished != nil && (namesNoRelease(s.Request) || Resumes(s.Plan, unfinished) == nil)
}

func (s *snapshot) setting(name string) *foreign.Setting {
	if i := slices.IndexFunc(s.settings, func(setting *foreign.Setting) bool { return setting.Name == name }); i >= 0 {
		return s.settings[i]
	}
	return nil
}

func (s *snapshot) nodeNames() []string {
	names := make([]string, len(s.nodes))
	for i, node := range s.nodes {
		names[i] = node.Name
	}
	return names
}

// hosts are the nodes that run VMs and hold replicas.
func (s *snapshot) hosts() []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(node *corev1.Node) bool { return !foreign.HostsVMs(node) })
}

// restoresVMs reports whether the plan, or else upgrade-config, consents to stopping VMs.
func (s *snapshot) restoresVMs() bool {
	spec := *s.Plan.Spec.DeepCopy()
	// An invalid setting changes nothing, and has a check of its own.
	_ = options.ApplyDefaults(&spec, s.setting(options.ConfigSetting), nil)
	return spec.RestoreVM != nil && *spec.RestoreVM
}

// catchPanic is needed because the inputs are read in goroutines of their own.
func catchPanic(work func() error) (err error) {
	defer panics.AsError(&err, "panic")
	return work()
}

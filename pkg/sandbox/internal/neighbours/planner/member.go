package planner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	planSecretType corev1.SecretType = "rke.cattle.io/machine-plan"

	clusterNameLabel  = "rke.cattle.io/cluster-name"
	machineNameLabel  = "rke.cattle.io/machine-name"
	initNodeLabel     = "rke.cattle.io/init-node"
	etcdLabel         = "rke.cattle.io/etcd-role"
	controlPlaneLabel = "rke.cattle.io/control-plane-role"
	workerLabel       = "rke.cattle.io/worker-role"

	drainAnnotation      = "rke.cattle.io/drain-options"
	preDrainAnnotation   = "rke.cattle.io/pre-drain"
	drainDoneAnnotation  = "rke.cattle.io/drain-done"
	uncordonAnnotation   = "rke.cattle.io/uncordon"
	postDrainAnnotation  = "rke.cattle.io/post-drain"
	drainErrorAnnotation = "rke.cattle.io/drain-error"

	planUpdatedAnnotation = "rke.cattle.io/plan-last-updated"

	planKey        = "plan"
	appliedPlanKey = "appliedPlan"
	probesKey      = "probe-statuses"

	probesPassing = `{"kubelet":{"healthy":true}}`

	// failingProbesAnnotation on a Node is the sandbox's own. It lists probes that fail, separated by commas.
	failingProbesAnnotation = "sandbox.harvesterhci.io/failing-probes"
)

// member is a Machine with its plan Secret. Its node is nil until one has joined.
type member struct {
	machine string
	object  *machine
	secret  *corev1.Secret
	node    *corev1.Node
}

func (m member) hasRole(label string) bool {
	return m.secret.Labels[label] == "true"
}

func (m member) applied() bool {
	return bytes.Equal(m.secret.Data[planKey], m.secret.Data[appliedPlanKey])
}

func (m member) healthy() bool {
	return string(m.secret.Data[probesKey]) == probesPassing
}

const planPending = "waiting for plan to be applied"

// planStatus is what the plan that the member has is waiting for, if anything.
func (m member) planStatus() string {
	switch {
	case !m.healthy():
		return "waiting for probes: " + strings.Join(m.failingProbes(), ", ")
	case !m.applied():
		return planPending
	}
	return ""
}

type probeStatus struct {
	Healthy bool `json:"healthy"`
}

// probes is what the node's agent has to report.
func (m member) probes() []byte {
	statuses := map[string]probeStatus{"kubelet": {standin.NodeReady(m.node)}}
	for _, name := range strings.FieldsFunc(m.node.Annotations[failingProbesAnnotation], func(r rune) bool { return r == ',' }) {
		statuses[name] = probeStatus{}
	}
	content, _ := json.Marshal(statuses) // such a map always encodes
	return content
}

func (m member) failingProbes() []string {
	var statuses map[string]probeStatus
	_ = json.Unmarshal(m.secret.Data[probesKey], &statuses) // an unreadable report names none
	maps.DeleteFunc(statuses, func(_ string, status probeStatus) bool { return status.Healthy })
	return slices.Sorted(maps.Keys(statuses))
}

func (m member) inProtocol() bool {
	return slices.ContainsFunc([]string{drainAnnotation, preDrainAnnotation, postDrainAnnotation, uncordonAnnotation},
		func(key string) bool { return m.secret.Annotations[key] != "" })
}

// members is the view of the machines that the planner, the drain handler and the agents share.
type members struct {
	secrets  *standin.Store[corev1.Secret]
	machines *standin.Store[machine]
	nodes    *standin.Store[corev1.Node]
}

func watchMembers(loop *standin.Loop) members {
	return members{
		secrets:  standin.WatchSome(loop, standin.Secrets, isPlanSecret),
		machines: standin.Watch[machine](loop, machineKind),
		nodes:    standin.Watch[corev1.Node](loop, standin.Nodes),
	}
}

func isPlanSecret(secret *corev1.Secret) bool {
	return secret.Namespace == standin.FleetLocal && secret.Type == planSecretType
}

// list returns the members in the order of their Machines' names.
func (v members) list() []member {
	var list []member
	for _, secret := range v.secrets.Select(isPlanSecret) {
		if machine := v.machines.Get(standin.FleetLocal, secret.Labels[machineNameLabel]); machine != nil {
			list = append(list, member{machine: machine.Name, object: machine, secret: secret, node: v.nodes.Get("", machine.Status.NodeRef.Name)})
		}
	}
	slices.SortFunc(list, func(a, b member) int { return cmp.Compare(a.machine, b.machine) })
	return list
}

func (v members) joined() []member {
	return slices.DeleteFunc(v.list(), func(m member) bool { return m.node == nil })
}

func (v members) annotate(ctx context.Context, m member, key, value string) error {
	_, err := v.secrets.Update(ctx, m.secret, func(secret *corev1.Secret) {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, value)
	})
	return err
}

func (v members) setData(ctx context.Context, m member, key string, value []byte) error {
	// This is asked for every node in every pass, and a Secret may be large.
	if bytes.Equal(m.secret.Data[key], value) {
		return nil
	}
	_, err := v.secrets.Update(ctx, m.secret, func(secret *corev1.Secret) {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		if secret.Data[key] = value; key == planKey {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, planUpdatedAnnotation, time.Now().UTC().Format(time.RFC3339))
		}
	})
	return err
}

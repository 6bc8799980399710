// Package joblog keeps a toolkit pod's log for as long as its plan exists. The pod itself does not
// last: a drain removes a node's finished pods, and system-upgrade-controller's go with their Plan.
package joblog

import (
	"bytes"
	"context"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const (
	// MostBytes is how much of a log's end is kept. Every node adds several logs to etcd.
	MostBytes = 32 << 10
	component = "log"
)

// Log is the end of one pod's log.
type Log struct {
	// Work is the subcommand's name, as the Job's labels have it. Node is empty for the cluster's Job.
	Work, Node string
	Job, Pod   string
	Text       string
	Kept       metav1.Time
}

// Store keeps a log in a ConfigMap that the plan owns.
func Store(ctx context.Context, client *kube.Client, namespace string, plan metav1.OwnerReference, log Log) error {
	kept := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:            log.Pod + "-" + component,
			Labels:          contract.Labels(plan.Name, component),
			OwnerReferences: []metav1.OwnerReference{plan},
		},
		Data: map[string]string{"work": log.Work, "node": log.Node, "job": log.Job, "pod": log.Pod, "log": log.Text},
	}
	_, err := kube.ConfigMaps.In(client, namespace).Create(ctx, kept)
	return kube.IgnoreAlreadyExists(err)
}

// List returns a plan's kept logs in a namespace.
func List(ctx context.Context, client *kube.Client, namespace string, plan metav1.Object) ([]Log, error) {
	selector := metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: contract.Labels(plan.GetName(), component)})
	all, err := kube.ConfigMaps.In(client, namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	var logs []Log
	for _, kept := range all {
		if data := kept.Data; metav1.IsControlledBy(kept, plan) {
			logs = append(logs, Log{Work: data["work"], Node: data["node"], Job: data["job"], Pod: data["pod"], Text: data["log"], Kept: kept.CreationTimestamp})
		}
	}
	return logs, err
}

// Tail is a writer that remembers the last MostBytes, from the start of a line.
type Tail struct {
	mutex   sync.Mutex
	content []byte
	cut     bool
}

func (t *Tail) Write(text []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.content = append(t.content, text...); len(t.content) > MostBytes {
		t.content, t.cut = t.content[len(t.content)-MostBytes:], true
	}
	return len(text), nil
}

func (t *Tail) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.cut {
		return strings.ToValidUTF8(string(t.content), "?")
	}
	return "(earlier lines were not kept)\n" + strings.ToValidUTF8(string(t.content[bytes.IndexByte(t.content, '\n')+1:]), "?")
}

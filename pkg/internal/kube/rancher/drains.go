package rancher

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// openDrain are the annotations of a machine-plan Secret that make the planner count its node as in drain.
var openDrain = []string{foreign.DrainOptionsAnnotation, foreign.PreDrainAnnotation, foreign.UncordonAnnotation, foreign.PostDrainAnnotation}

// Draining reports whether Rancher is anywhere in its drain protocol with the Secret's node.
func Draining(secret *metav1.PartialObjectMetadata) bool {
	return secret != nil && slices.ContainsFunc(openDrain, func(key string) bool { return secret.Annotations[key] != "" })
}

// KeepsCordoned reports whether the node's drain still needs an answer. After the last one Rancher uncordons it, even while paused.
func KeepsCordoned(secret *metav1.PartialObjectMetadata) bool {
	return Draining(secret) && (secret.Annotations[PostHook.Request] == "" || PostHook.Pending(secret))
}

// HooksOf returns the annotations in which the Secret's drain expects answers. The drain goes by the
// hooks that it began with, whatever has become of the provisioning Cluster's.
func HooksOf(secret *metav1.PartialObjectMetadata) (hooks []string) {
	for _, key := range openDrain {
		var options foreign.DrainOptions
		// What does not parse names no hook.
		_ = json.Unmarshal([]byte(secret.Annotations[key]), &options)
		for _, hook := range slices.Concat(options.PreDrainHooks, options.PostDrainHooks) {
			if hook.Annotation != "" && !slices.Contains(hooks, hook.Annotation) {
				hooks = append(hooks, hook.Annotation)
			}
		}
	}
	return hooks
}

// Withdraw returns the commands that end a drain and put its node, if it has one, back in service.
// Rancher cordons the node again for as long as the annotations are there.
func Withdraw(secret *metav1.PartialObjectMetadata, node string) string {
	commands := Unannotate(secret, slices.Concat(openDrain, []string{foreign.DrainDoneAnnotation}, HooksOf(secret))...)
	if node != "" {
		commands += "; kubectl uncordon " + node
	}
	return commands
}

// Unannotate returns the command that takes annotations off a Secret.
func Unannotate(secret *metav1.PartialObjectMetadata, keys ...string) string {
	command := fmt.Sprintf("kubectl annotate secret -n %s %s", secret.Namespace, secret.Name)
	for _, key := range keys {
		command += " " + key + "-"
	}
	return command
}

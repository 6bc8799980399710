package scenario

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Incident is something that goes wrong at a chosen moment, how it shows, and what ends it.
type Incident struct {
	Name string `json:"name"`
	// When is the moment. Without one, the incident strikes before any plan exists.
	When Moment   `json:"when,omitzero"`
	Do   []Action `json:"do,omitempty"`
	// Shows is how the upgrade is expected to answer.
	Shows Condition `json:"shows,omitzero"`
	// Then is what happens by itself once it has shown, and Remedy what the operator has to do.
	Then   []Action `json:"then,omitempty"`
	Remedy []Action `json:"remedy,omitempty"`
	// Advice is the part of the printed remedy that Remedy carries out. Remedy waits unless it was printed.
	Advice string `json:"advice,omitempty"`
}

// Moment is when a condition holds, or just before a pod or a host command starts. Those two
// wait until the incident has struck, so that nothing depends on speed.
type Moment struct {
	Condition `json:",inline"`
	Pod       *Pods    `json:"pod,omitempty"`
	Command   *Command `json:"command,omitempty"`
}

// Condition holds when all of its parts do. It is about the newest plan.
type Condition struct {
	// Phase is one that the plan has reached.
	Phase string `json:"phase,omitempty"`
	// States are the present states of nodes, by name.
	States map[string]string `json:"states,omitempty"`
	// Blocker is the reason of a blocker, and Event that of an event of any plan.
	Blocker string `json:"blocker,omitempty"`
	Event   string `json:"event,omitempty"`
	// Node is the blocker's. Text is part of the message of the blocker or the event.
	Node string `json:"node,omitempty"`
	Text string `json:"text,omitempty"`
	// Refusal is part of the answer to a new plan, and Failure part of why the plan has failed.
	Refusal string `json:"refusal,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Ended holds when no plan is unfinished.
	Ended  bool     `json:"ended,omitempty"`
	Exists *Objects `json:"exists,omitempty"`
}

// Objects selects objects of one kind: by name, by content, or all of them.
type Objects struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	// Match is content that they have. A null stands for an absent field, and a list's order does not count.
	Match json.RawMessage `json:"match,omitempty"`
}

// Change is a JSON merge patch of some objects.
type Change struct {
	Objects `json:",inline"`
	With    json.RawMessage `json:"with"`
	// Subresource is "status" for a kind whose status is written apart.
	Subresource string `json:"subresource,omitempty"`
}

// Pods selects the pods of a toolkit subcommand, or with "upgrade-manager" the manager's.
type Pods struct {
	Run string `json:"run"`
	// Node is empty for every node.
	Node string `json:"node,omitempty"`
	// Reason and Message are what the kubelet says of pods that are held.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Command selects a host command by its program and any words that must be among its arguments.
type Command struct {
	Run  string `json:"run"`
	Node string `json:"node"`
}

// HelmRelease names a release.
type HelmRelease struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Action is one step of an incident. It has exactly one key, besides Refused.
type Action struct {
	Await *Condition `json:"await,omitempty"`

	Create json.RawMessage `json:"create,omitempty"`
	Patch  *Change         `json:"patch,omitempty"`
	// Replace is a patch by a client that writes whole objects and drops their status.
	Replace *Change  `json:"replace,omitempty"`
	Delete  *Objects `json:"delete,omitempty"`
	// Hide deletes objects until the incident is undone.
	Hide *Objects `json:"hide,omitempty"`
	// Refused is part of the error that the request is expected to meet.
	Refused string `json:"refused,omitempty"`

	HoldPods    *Pods    `json:"holdPods,omitempty"`
	KillPod     *Pods    `json:"killPod,omitempty"`
	HoldCommand *Command `json:"holdCommand,omitempty"`
	FailCommand *Command `json:"failCommand,omitempty"`
	HoldImport  bool     `json:"holdImport,omitempty"`
	// These name a node.
	PowerOff        string `json:"powerOff,omitempty"`
	BootOldOS       string `json:"bootOldOS,omitempty"`
	FillDisk        string `json:"fillDisk,omitempty"`
	AgeCertificates string `json:"ageCertificates,omitempty"`

	// RunAdvice runs the kubectl or helm command of the printed remedy that begins with these words.
	RunAdvice string `json:"runAdvice,omitempty"`
	// RunAdviceOnHost does the same with a command for root on a node.
	RunAdviceOnHost *Command     `json:"runAdviceOnHost,omitempty"`
	RollBack        *HelmRelease `json:"rollBack,omitempty"`
	// AnnotatePlans applies to the plans that the sandbox creates from then on.
	AnnotatePlans map[string]string `json:"annotatePlans,omitempty"`
	// Retry creates a new plan, once the last one has ended.
	Retry bool `json:"retry,omitempty"`
	// Undo takes back what the incident has created, hidden, held, or done to a host.
	Undo bool `json:"undo,omitempty"`
}

func (s *Scenario) validateIncidents() (errs field.ErrorList) {
	names := seen{}
	for i, incident := range s.Incidents {
		path := field.NewPath("incidents").Index(i)
		if incident.Name == "" {
			errs = append(errs, field.Required(path.Child("name"), ""))
		}
		if incident.Then != nil && incident.Remedy != nil {
			errs = append(errs, field.Forbidden(path.Child("then"), "an incident that has a remedy does not pass by itself"))
		}
		errs = slices.Concat(errs, names.once(path.Child("name"), incident.Name),
			s.validateAction(path.Child("when"), Action{Await: &incident.When.Condition, HoldPods: incident.When.Pod, HoldCommand: incident.When.Command}),
			s.validateAction(path.Child("shows"), Action{Await: &incident.Shows}),
			s.validateActions(path.Child("do"), incident.Do),
			s.validateActions(path.Child("then"), incident.Then),
			s.validateActions(path.Child("remedy"), incident.Remedy),
		)
	}
	return errs
}

func (s *Scenario) validateActions(path *field.Path, actions []Action) (errs field.ErrorList) {
	for i, action := range actions {
		action.Refused = ""
		keys, value := 0, reflect.ValueOf(action)
		for index := range value.NumField() {
			if !value.Field(index).IsZero() {
				keys++
			}
		}
		if keys != 1 {
			errs = append(errs, field.Invalid(path.Index(i), keys, "an action must have exactly one key"))
		}
		errs = append(errs, s.validateAction(path.Index(i), action)...)
	}
	return errs
}

func (s *Scenario) validateAction(path *field.Path, action Action) (errs field.ErrorList) {
	nodes := []string{action.PowerOff, action.BootOldOS, action.FillDisk, action.AgeCertificates}
	if program, _, _ := strings.Cut(action.RunAdvice, " "); program != "" {
		errs = oneOf(path.Child("runAdvice"), program, "kubectl", "helm")
	}
	if action.Await != nil {
		nodes = append(nodes, action.Await.Node)
	}
	for _, pods := range []*Pods{action.HoldPods, action.KillPod} {
		if pods != nil {
			nodes = append(nodes, pods.Node)
			errs = append(errs, oneOf(path.Child("run"), pods.Run, append([]string{"upgrade-manager"}, subcommands...)...)...)
		}
	}
	for _, command := range []*Command{action.HoldCommand, action.FailCommand, action.RunAdviceOnHost} {
		if command != nil {
			errs = slices.Concat(errs, validCommand(path.Child("run"), command.Run), s.knownNodes(path.Child("node"), []string{command.Node}))
		}
	}
	return append(errs, s.knownNodes(path.Child("node"), slices.DeleteFunc(nodes, func(node string) bool { return node == "" }))...)
}

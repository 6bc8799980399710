package judge

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// What a watch does not show, the sandbox reports: who reads and asks for what, and what hosts do.

// lookLimit ends the excuse of a program that read, did not act, and acted much later without reading
// again. It only has to outlast the slowest machine, since the order of events decides all else.
const lookLimit = 30 * time.Second

// Caller is who makes a request or runs a command. Pod and Node are empty for a person.
type Caller struct{ User, Pod, Node string }

// isUpgrade reports whether a user is the manager or one of the upgrade's pods.
func isUpgrade(user string) bool {
	return strings.HasPrefix(user, "system:serviceaccount:") && strings.Contains(user, ":harvester-upgrade-")
}

func (c Caller) isJob() bool {
	return isUpgrade(c.User) && !strings.HasSuffix(c.User, ":harvester-upgrade-manager")
}

// Act is a kind of disruption, in the words of a violation.
type Act string

// The disruptions that Jobs begin.
const (
	StopVM      Act = "a VM was stopped"
	Migrate     Act = "a migration was created"
	RequestRKE2 Act = "RKE2 was asked for"
	WriteOS     Act = "an OS write was begun"
	ArmReboot   Act = "a reboot was armed"

	answerPreHook Act = "the pre-hook was answered"
)

// osWrite is the fact that elemental completed.
type osWrite struct{ node, bootID string }

// reboot is the fact that the upgrade takes a host down.
type reboot struct{ node string }

// look is the fact that a program read a plan. Its place in the order is that of the version read.
type look struct {
	Caller
	plan string
	at   time.Time
	// spentOn is the disruption that followed. Further tries of it may share the look.
	spentOn string
}

// disruption is the fact that a Job began to disrupt its node.
type disruption struct {
	act  Act
	node string
	vm   string
	at   time.Time
	// look is the Job's last, if any. It is fresh unless it is old, or served an earlier disruption.
	look  *look
	fresh bool
}

// vmRequest is the fact that somebody asked KubeVirt to start or stop a VM.
type vmRequest struct {
	vm              string
	start           bool
	byUpgrade       bool
	accepted        bool
	sawVM, sawGuest sighting
}

// sighting is the version of an object that a pod last read.
type sighting struct {
	version revision
	at      time.Time
}

// missed reports whether the pod read the object shortly before acting, and ahead of a write.
func (s sighting) missed(write revision) bool { return s.version != 0 && s.version < write }

type sightingKey struct {
	pod string
	objectName
}

// Reading reports that a caller is being shown objects of a resource. It returns nil if that does
// not matter, and otherwise a function to call for each object.
func (j *Judge) Reading(c Caller, resource string) (shown func(namespace, name, resourceVersion string)) {
	readsPlan := resource == plans.resource && c.Pod != ""
	if !readsPlan && (!c.isJob() || resource != machines.resource && resource != instances.resource) {
		return nil
	}
	return func(namespace, name, resourceVersion string) {
		version, _ := strconv.ParseInt(resourceVersion, 10, 64)
		j.mu.Lock()
		defer j.mu.Unlock()
		if !readsPlan {
			j.sightings[sightingKey{c.Pod, objectName{resource, keyOf(namespace, name)}}] = sighting{revision(version), j.now()}
			return
		}
		j.looks[c.Pod] = &look{Caller: c, plan: name, at: j.now()}
		j.log.add(observation{revision: revision(version), fact: j.looks[c.Pod]})
	}
}

// Requesting reports a request that would disrupt the caller's node. Call it as the request arrives:
// one that fails has begun too, for the caller cannot know that it did nothing. Only a stop names a VM.
func (j *Judge) Requesting(c Caller, act Act, vm string) {
	if c.isJob() {
		j.Disrupting(c.Pod, c.Node, act, vm)
	}
}

// Disrupting reports that a Job's pod begins a disruption.
func (j *Judge) Disrupting(pod, node string, act Act, vm string) {
	j.mu.Lock()
	d := disruption{act: act, node: node, vm: vm, at: j.now(), look: j.looks[pod]}
	if l, purpose := d.look, string(act)+vm; l != nil && (l.spentOn == "" || l.spentOn == purpose) {
		l.spentOn, d.fresh = purpose, d.at.Sub(l.at) < lookLimit
	}
	j.mu.Unlock()
	j.report(d)
}

// VMRequested reports a call of a VirtualMachine's subresource. Call it before the VM is touched,
// and the function that it returns with KubeVirt's answer.
func (j *Judge) VMRequested(c Caller, action, namespace, name string) (answered func(accepted bool)) {
	if action != "start" && action != "stop" {
		return func(bool) {}
	}
	request := &vmRequest{vm: keyOf(namespace, name), start: action == "start", byUpgrade: isUpgrade(c.User)}
	request.sawVM, request.sawGuest = j.lastSighting(c, machines.resource, request.vm), j.lastSighting(c, instances.resource, request.vm)
	j.report(request)
	return func(accepted bool) {
		j.mu.Lock()
		defer j.mu.Unlock()
		request.accepted = accepted
	}
}

func (j *Judge) lastSighting(c Caller, resource, key string) sighting {
	j.mu.Lock()
	defer j.mu.Unlock()
	if last := j.sightings[sightingKey{c.Pod, objectName{resource, key}}]; j.now().Sub(last.at) < lookLimit {
		return last
	}
	return sighting{}
}

// ElementalRan reports that elemental has completed on a node. Call it before the command returns.
func (j *Judge) ElementalRan(node, bootID string) {
	j.report(osWrite{node: node, bootID: bootID})
}

// Rebooting reports that the upgrade reboots a host. Call it before the host goes down.
func (j *Judge) Rebooting(node string) { j.report(reboot{node}) }

// DeleteRequested reports who asked to delete an object, which a watch does not tell. The upgrade
// is blamed for a deletion unless somebody else asked for it.
func (j *Judge) DeleteRequested(resource, namespace, name, user string) {
	if isUpgrade(user) {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.operatorDeletes[objectName{resource, keyOf(namespace, name)}] = true
}

// report gives something that happened outside the API server its place among the writes.
func (j *Judge) report(fact any) {
	at, err := j.probe.now(context.Background())
	if err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.unplaced = append(j.unplaced, fmt.Errorf("placing %+v: %w", fact, err))
		return
	}
	j.log.add(observation{revision: at, fact: fact})
}

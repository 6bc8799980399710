package longhorn

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	modeInSync     = "RW"
	modeRebuilding = "WO"
	modeFailed     = "ERR"
)

// attachment is where a volume's engine runs; the zero value means nowhere.
type attachment struct{ node, manager string }

func (c *controller) syncVolume(ctx context.Context, v *volume, users users, replicas []*replica) error {
	e, err := c.engines.Ensure(ctx, newEngine(v))
	if err != nil {
		return err
	}
	wantedOn := users.node(e.Spec.NodeID)
	if replicas, err = c.replenish(ctx, v, replicas, e.Status.CurrentState == running); err != nil {
		return err
	}
	// Longhorn looks for a new place only when it has no failed replica to use again or to wait for.
	unplaced := e.Status.CurrentState == running && (len(replicas) < v.Spec.NumberOfReplicas ||
		slices.ContainsFunc(replicas, func(r *replica) bool { return c.givenUp(r) && !c.takesReplicas(r.Spec.NodeID, r.Spec.DataEngine) }))
	// With no good copy in reach the volume detaches and no replica is given up, which is what salvaging comes to.
	hasData := slices.ContainsFunc(replicas, func(r *replica) bool { return r.healthy() && c.managerOf(r) != "" })
	var at attachment
	if wantedOn != "" && hasData {
		at = c.attach(e, wantedOn, v.Spec.DataEngine)
	}

	modes, inSync := map[string]string{}, 0
	for _, r := range replicas {
		mode, err := c.syncReplica(ctx, r, at.node != "")
		if err != nil {
			return err
		}
		if mode != "" {
			modes[r.Name] = mode
		}
		if mode == modeInSync {
			inSync++
		}
	}
	if err := c.writeEngine(ctx, e, at, modes); err != nil {
		return err
	}

	state, robustness := "attached", "healthy"
	switch {
	case wantedOn == "":
		state, robustness = "detached", "unknown"
	case !hasData:
		state, robustness = "detached", "faulted"
	case at.node == "":
		state, robustness = "attaching", "unknown"
	case inSync < v.Spec.NumberOfReplicas:
		robustness = "degraded"
	}
	if v, err = c.volumes.Update(ctx, v, func(v *volume) { v.Spec.NodeID = wantedOn }); err != nil {
		return err
	}
	_, err = c.volumes.UpdateStatus(ctx, v, func(v *volume) {
		v.Status.State, v.Status.Robustness, v.Status.CurrentNodeID = state, robustness, at.node
		v.Status.KubernetesStatus = users.status()
		if unplaced {
			v.Status.Conditions.Set("Scheduled", false, "ReplicaSchedulingFailure", "precheck new replica failed: disks are unavailable")
		} else {
			v.Status.Conditions.Set("Scheduled", true, "", "")
		}
	})
	return err
}

func (c *controller) attach(e *engine, node, dataEngine string) attachment {
	current := ""
	if e.Spec.NodeID == node {
		current = e.Status.InstanceManagerName
	}
	if manager := cmp.Or(c.managerFor(node, dataEngine, current), c.managerFor(node, dataEngine, "")); manager != "" {
		return attachment{node, manager}
	}
	return attachment{}
}

func (c *controller) managerOf(r *replica) string {
	return c.managerFor(r.Spec.NodeID, r.Spec.DataEngine, r.Status.InstanceManagerName)
}

func ownedBy(v *volume, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v.Namespace, Name: name, Labels: map[string]string{volumeLabel: v.Name}, OwnerReferences: volumeKind.Owner(v)}
}

func engineName(v *volume) string {
	return v.Name + "-e-0"
}

func newEngine(v *volume) *engine {
	e := &engine{ObjectMeta: ownedBy(v, engineName(v))}
	e.Spec.VolumeName, e.Spec.Active, e.Spec.DesireState = v.Name, true, stopped
	return e
}

func stateIn(manager string) string {
	if manager == "" {
		return stopped
	}
	return running
}

func (c *controller) writeEngine(ctx context.Context, e *engine, at attachment, modes map[string]string) error {
	// The status goes first, or a failure in between would pair the new node with the old node's instance manager.
	e, err := c.engines.UpdateStatus(ctx, e, func(e *engine) {
		e.Status.CurrentState, e.Status.InstanceManagerName, e.Status.ReplicaModeMap = stateIn(at.manager), at.manager, modes
	})
	if err != nil {
		return err
	}
	_, err = c.engines.Update(ctx, e, func(e *engine) {
		e.Spec.NodeID, e.Spec.DesireState = at.node, stateIn(at.manager)
		metav1.SetMetaDataLabel(&e.ObjectMeta, nodeLabel, at.node)
	})
	return err
}

// syncReplica takes a replica one step through failure and rebuilding, and returns its mode in the engine.
func (c *controller) syncReplica(ctx context.Context, r *replica, attached bool) (string, error) {
	now := standin.Timestamp(time.Now())
	mode, manager, healthyAt, failedAt := modeInSync, c.managerOf(r), r.Spec.HealthyAt, r.Spec.FailedAt
	switch {
	case !attached:
		mode, manager = "", ""
	case manager == "" || failedAt != "" && !c.reusable(r):
		mode, manager, failedAt = modeFailed, "", cmp.Or(failedAt, now)
	case failedAt != "":
		mode, healthyAt, failedAt = modeRebuilding, "", ""
		c.loop.Forget(r.Name)
	case healthyAt == "" && !c.loop.Elapsed(r.Name, c.behaviour.RebuildDelay.Duration):
		mode = modeRebuilding
	case healthyAt == "":
		healthyAt = now
	}
	r, err := c.replicas.Update(ctx, r, func(r *replica) {
		r.Spec.HealthyAt, r.Spec.FailedAt, r.Spec.DesireState = healthyAt, failedAt, stateIn(manager)
	})
	if err != nil {
		return "", err
	}
	_, err = c.replicas.UpdateStatus(ctx, r, func(r *replica) {
		r.Status.CurrentState, r.Status.InstanceManagerName = stateIn(manager), manager
	})
	return mode, err
}

func (c *controller) reusable(r *replica) bool {
	return !slices.Contains(c.behaviour.NeverRebuild, r.Spec.NodeID) && c.takesReplicas(r.Spec.NodeID, r.Spec.DataEngine)
}

// replenish places the replicas of a new volume. Later it adds to an attached
// volume only, and replaces a failed replica only after the replenishment wait.
func (c *controller) replenish(ctx context.Context, v *volume, replicas []*replica, attached bool) ([]*replica, error) {
	fresh := len(replicas) == 0
	if !fresh && !attached {
		return replicas, nil
	}
	// A volume that has all the replicas that it wants drops the failed ones.
	if failed := slices.IndexFunc(replicas, func(r *replica) bool { return r.Spec.FailedAt != "" }); failed >= 0 &&
		len(slices.DeleteFunc(slices.Clone(replicas), func(r *replica) bool { return !r.healthy() })) >= v.Spec.NumberOfReplicas {
		if err := c.replicas.Delete(ctx, replicas[failed]); err != nil {
			return nil, err
		}
		replicas = slices.Delete(replicas, failed, failed+1)
	}
	for {
		givenUp := slices.IndexFunc(replicas, c.givenUp)
		if len(replicas) >= v.Spec.NumberOfReplicas && givenUp < 0 {
			return replicas, nil
		}
		node := c.freeNode(v, replicas)
		if placement := c.placements[v.Name]; fresh && len(replicas) < len(placement) {
			node = placement[len(replicas)]
		}
		if node == "" {
			return replicas, nil
		}
		if givenUp >= 0 {
			if err := c.replicas.Delete(ctx, replicas[givenUp]); err != nil {
				return nil, err
			}
			replicas = slices.Delete(replicas, givenUp, givenUp+1)
		}
		r := &replica{ObjectMeta: ownedBy(v, standin.RandomName(v.Name+"-r-"))}
		r.Spec.VolumeName, r.Spec.EngineName, r.Spec.NodeID, r.Spec.Active, r.Spec.DesireState = v.Name, engineName(v), node, true, stopped
		r.Labels[nodeLabel], r.Spec.DataEngine = node, v.Spec.DataEngine
		if fresh {
			r.Spec.HealthyAt = standin.Timestamp(time.Now())
		}
		r, err := c.replicas.Create(ctx, r)
		if err != nil {
			return nil, err
		}
		replicas = append(replicas, r)
	}
}

func (c *controller) givenUp(r *replica) bool {
	failedAt, err := time.Parse(time.RFC3339, r.Spec.FailedAt)
	if err != nil {
		return false
	}
	seconds, err := strconv.Atoi(c.setting("replica-replenishment-wait-interval"))
	return err == nil && c.loop.Reached(failedAt.Add(time.Duration(seconds)*time.Second))
}

// freeNode returns the emptiest node that can take one more of a volume's replicas, or "".
func (c *controller) freeNode(v *volume, replicas []*replica) string {
	candidates := c.storageNodes.Select(func(node *storageNode) bool {
		return c.takesReplicas(node.Name, v.Spec.DataEngine) && !slices.ContainsFunc(replicas, func(r *replica) bool { return r.Spec.NodeID == node.Name })
	})
	if len(candidates) == 0 {
		return ""
	}
	load := map[string]int{}
	for _, r := range c.replicas.List() {
		load[r.Spec.NodeID]++
	}
	return slices.MinFunc(candidates, func(a, b *storageNode) int { return cmp.Compare(load[a.Name], load[b.Name]) }).Name
}

func (u users) status() kubernetesStatus {
	if u.claim == nil {
		return kubernetesStatus{}
	}
	status := kubernetesStatus{Namespace: u.claim.Namespace, PVCName: u.claim.Name, PVName: u.claim.Spec.VolumeName}
	for _, pod := range u.pods {
		entry := workload{PodName: pod.Name, PodStatus: string(pod.Status.Phase)}
		if owner := metav1.GetControllerOf(pod); owner != nil {
			entry.WorkloadName, entry.WorkloadType = owner.Name, owner.Kind
		}
		status.WorkloadsStatus = append(status.WorkloadsStatus, entry)
	}
	return status
}

description: |
  Cluster API finds fault with a Machine's health, so Rancher's RKEControlPlane is never Ready.
  The plan is refused. When that begins in mid-upgrade, Rancher still upgrades every node, and the
  plan ends with warning MachineNotReady.
  Remedy: repair what the Machine's conditions name. Here, set its condition NodeHealthy to True.
incidents:
- name: unready-machine/before
  do:
  - &sicken
    patch:
      <<: &machine
        {apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, namespace: fleet-local, match: {status: {nodeRef: {name: node-1}}}, subresource: status}
      with:
        status:
          conditions:
          - &reconciled {type: Reconciled, status: "True", reason: Reconciled, lastTransitionTime: &then "2026-01-01T00:00:00Z"}
          - {type: NodeHealthy, status: "False", lastTransitionTime: *then, reason: NodeConditionsFailed, message: Node condition PIDPressure is True}
  shows: {refusal: non-ready}
  advice: repair what the Machine's conditions name
  remedy:
  - patch: {<<: *machine, with: {status: {conditions: [*reconciled, {type: NodeHealthy, status: "True", reason: Healthy, lastTransitionTime: *then}]}}}
- name: unready-machine/node-phase
  when: {pod: {run: skip-manifests}}
  do: [*sicken]
  shows: {event: MachineNotReady}

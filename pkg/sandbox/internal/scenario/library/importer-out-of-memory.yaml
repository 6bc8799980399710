description: |
  The ISO's importer runs out of memory, and then trips over its partial file.
  Blocker ImporterFailing gives the first failure, and the limit to raise.
  Remedy: raise it, abort the plan and create another, which imports into a fresh volume.
incidents:
- name: importer-out-of-memory
  do:
  - holdImport: true
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {namespace: harvester-system, name: importer-$(IMAGE)}
      spec: {nodeName: node-1, containers: [{name: importer, image: "kubevirt/cdi-importer:v1"}]}
  - await:
      exists:
        <<: &pod {apiVersion: v1, kind: Pod, namespace: harvester-system, name: importer-$(IMAGE)}
        match: {status: {phase: Running}}
  - patch:
      <<: *pod
      subresource: status
      with:
        status:
          containerStatuses:
          - <<: &crashing {name: importer, image: "kubevirt/cdi-importer:v1", state: {waiting: {reason: CrashLoopBackOff}}}
            lastState: {terminated: {reason: OOMKilled, exitCode: 137}}
  - await: {blocker: ImporterFailing}
  - patch:
      <<: *pod
      subresource: status
      with:
        status:
          containerStatuses:
          - <<: *crashing
            lastState: {terminated: {reason: Error, exitCode: 1, message: "Unable to process data: the volume is too small"}}
  shows: {blocker: ImporterFailing}
  remedy:
  - patch:
      apiVersion: management.harvesterhci.io/v1beta1
      kind: UpgradePlan
      name: $(PLAN)
      with: {metadata: {annotations: {management.harvesterhci.io/abort: "true"}}}
  - await: {ended: true}
  - undo: true
  - retry: true

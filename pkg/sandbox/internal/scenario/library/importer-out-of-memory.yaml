description: |
  The ISO's importer runs out of memory, and then trips over its partial file.
  Blocker ImporterFailing gives the first failure, and the limit to raise.
  Remedy: raise it in Harvester's chart, abort the plan and create another, which imports into a fresh volume.
incidents:
- name: importer-out-of-memory
  do:
  - holdImport: true
  - await:
      exists:
        <<: &pod {apiVersion: v1, kind: Pod, namespace: harvester-system, match: {metadata: {labels: {cdi.kubevirt.io: importer}}, status: {phase: Running}}}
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
  advice: kubectl upgradeplan abort
  remedy:
  - runAdvice: kubectl patch
  # An abort that keeps the plan, for the retry below.
  - patch: {apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, with: {metadata: {annotations: {management.harvesterhci.io/abort: "true"}}}}
  - await: {ended: true}
  - await:
      exists:
        apiVersion: management.cattle.io/v3
        kind: ManagedChart
        namespace: fleet-local
        name: harvester
        match: {spec: {values: {cdi: {spec: {config: {podResourceRequirements: {limits: {memory: 4G}}}}}}}, status: {summary: {ready: 1}}}
  - undo: true
  - retry: true

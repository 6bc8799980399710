description: |
  Someone has pinned Harvester's image in its chart, and disabled the chart repository.
  The inspection names both, and the plan fails before ClusterUpgrading.
  Remedy: run the two commands that it gives, and create a new plan.
incidents:
- name: doomed-cluster-upgrade/pinned
  when: {pod: {run: preload, node: node-1}}
  do:
  - patch:
      apiVersion: management.cattle.io/v3
      kind: ManagedChart
      namespace: fleet-local
      name: harvester
      with: {spec: {values: {containers: {apiserver: {image: {repository: example/harvester, tag: hotfix}}}}}}
  shows: {blocker: InspectionFailed, text: containers.apiserver.image.tag}
  remedy: [runAdvice: kubectl -n fleet-local patch]
- name: doomed-cluster-upgrade/disabled
  do:
  - patch: {apiVersion: catalog.cattle.io/v1, kind: ClusterRepo, name: harvester-charts, with: {spec: {enabled: false}}}
  shows: {blocker: InspectionFailed, text: is disabled}
  remedy:
  - runAdvice: kubectl patch
  - await:
      exists:
        apiVersion: fleet.cattle.io/v1alpha1
        kind: Bundle
        namespace: fleet-local
        name: mcc-harvester
        match: {spec: {helm: {values: {containers: {apiserver: {image: {tag: null}}}}}}, status: {summary: {ready: 1}}}
  - retry: true

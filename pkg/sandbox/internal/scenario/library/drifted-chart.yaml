description: |
  The default StorageClass was changed behind Harvester's chart.
  The plan is refused. The refusal quotes the object from Fleet, and says that waiting will not help.
  Remedy: undo the change.
incidents:
- name: drifted-chart
  do:
  - patch:
      <<: &class {apiVersion: storage.k8s.io/v1, kind: StorageClass, name: harvester-longhorn}
      with: {metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "false"}}}
  shows: {refusal: "[charts, ManagedChart fleet-local/harvester]"}
  advice: undo the change to those objects
  remedy:
  - patch: {<<: *class, with: {metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}}

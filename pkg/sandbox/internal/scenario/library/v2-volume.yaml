description: |
  A volume of Longhorn's v2 data engine is attached, and node-3 has that engine switched off.
  The plan is refused, since the new v2 instance managers could not start. None is awaited on node-3.
  Remedy: stop what uses the volume.
settings: {longhorn-v2-data-engine-enabled: "true"}
volumes: [{name: fast, replicas: 2, attached: true}]
longhorn: {v2Volumes: [fast]}
incidents:
- name: v2-volume
  do:
  - patch: {apiVersion: v1, kind: Node, name: node-3, with: {metadata: {labels: {node.longhorn.io/disable-v2-data-engine: "true"}}}}
  shows: {refusal: "[data-engine,"}
  advice: stop what uses volume fast
  remedy:
  - delete: {apiVersion: apps/v1, kind: Deployment, namespace: default, name: fast}

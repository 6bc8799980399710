description: |
  A preload Job vanishes, and system-upgrade-controller makes no other.
  No remedy is needed: after 10 s the manager prods the Plan, with event HostJobRetriggered. The
  plan also gives the Jobs more time, as for slow disks.
planAnnotations: {management.harvesterhci.io/host-job-deadline: 6h}
incidents:
- name: lost-preload-job
  when: {pod: {run: preload, node: node-2}}
  do:
  # Any change to the Plan would bring the Job back, so the other nodes finish first.
  - await: {exists: {apiVersion: upgrade.cattle.io/v1, kind: Plan, namespace: cattle-system, match: {status: {applying: [node-2]}}}}
  - holdPods: {run: preload, node: node-2}
  - delete: {apiVersion: batch/v1, kind: Job, namespace: cattle-system, match: {metadata: {labels: {upgrade.cattle.io/node: node-2}}}}
  shows: {event: HostJobRetriggered}
  then: [undo: true]

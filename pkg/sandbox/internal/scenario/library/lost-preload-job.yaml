description: |
  A preload Job vanishes, and system-upgrade-controller makes no other.
  No remedy is needed: after 10 s the manager prods the Plan, with event HostJobRetriggered, and a
  slower node's preload goes on. The plan also gives the Jobs more time, as for slow disks.
planAnnotations: {management.harvesterhci.io/host-job-deadline: 6h}
incidents:
- name: lost-preload-job
  when: {pod: {run: preload, node: node-2}}
  do:
  # Any change to the Plan would bring the Job back, so node-1 finishes first.
  - await: {exists: {apiVersion: upgrade.cattle.io/v1, kind: Plan, namespace: cattle-system, match: {status: {applying: [node-2, node-3]}}}}
  - holdPods: {run: preload, node: node-2}
  - delete: &job {apiVersion: batch/v1, kind: Job, namespace: cattle-system, match: {metadata: {labels: {upgrade.cattle.io/node: node-2}}}}
  shows: {event: HostJobRetriggered}
  then: [undo: true]
- name: lost-preload-job/slow-node
  when: {command: {run: ctr import, node: node-3}}
  do: [await: {event: HostJobRetriggered, exists: *job}]

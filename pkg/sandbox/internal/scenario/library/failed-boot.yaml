description: |
  One node is slow to reboot, one stays away, and one boots its old OS.
  Blockers NodeNotRebooted, NodeNotBack and BootedOldOS tell them apart, and no other node starts
  meanwhile. The last one fails the plan.
  Remedy: reboot the first by hand and repair the others; for the last, create a new plan, which
  writes its OS again.
# The chart's default. A lone manager may sit on the node that goes down, and nothing here would evict it.
manager: {replicas: 2}
incidents:
- name: failed-boot/not-rebooted
  do: [holdCommand: {run: reboot, node: node-1}]
  shows: {blocker: NodeNotRebooted, node: node-1}
  advice: reboot it by hand
  remedy: [powerOff: node-1, undo: true]
- name: failed-boot/old-os
  do: [bootOldOS: node-3]
  shows: {blocker: BootedOldOS, ended: true}
  advice: create a new plan
  remedy: [undo: true, retry: true]
- name: failed-boot/not-back
  when: {command: {run: reboot, node: node-2}}
  do: [powerOff: node-2]
  shows: {blocker: NodeNotBack, node: node-2}
  advice: look at the node's console
  remedy: [undo: true]

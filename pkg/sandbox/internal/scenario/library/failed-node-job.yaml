description: |
  Writing the OS fails on one node, after others have been upgraded.
  The plan fails, and blocker JobFailed gives the step and the last lines of the log.
  Remedy: repair the host and create a new plan, which leaves the finished nodes alone.
incidents:
- name: failed-node-job
  do: [failCommand: {run: elemental upgrade, node: node-2}]
  shows: {blocker: JobFailed, node: node-2, ended: true}
  advice: fix the cause and create a new plan
  remedy: [undo: true, retry: true]

description: |
  Rancher cordons two nodes at once, though its concurrency is one.
  The manager starts one, and shows the other as blocker NodeQueued. No remedy is needed.
rancher: {extraDrains: 1}
incidents:
- name: double-drain
  # The first node is slow enough for the wait to show.
  do: [holdPods: {run: pre-drain}]
  shows: {blocker: NodeQueued}
  then: [undo: true]

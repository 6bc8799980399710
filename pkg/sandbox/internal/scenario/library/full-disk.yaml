description: |
  A node's disk is too full to keep the new images.
  The plan is refused, with the amount to free. When an image is collected all the same, blocker
  PodNotRunning names the node and the image that cannot be pulled.
  Remedy: free the space; import the image again.
incidents:
- name: full-disk/before
  do: [fillDisk: node-1]
  shows: {refusal: "[disk-space,"}
  advice: GiB under /usr/local on the node
  remedy: [undo: true]
- name: full-disk/during
  do: [holdPods: {run: post-drain, node: node-1, reason: ImagePullBackOff, message: Back-off pulling image}]
  shows: {blocker: PodNotRunning, node: node-1, text: ImagePullBackOff}
  advice: import the image again
  remedy: [runAdvice: kubectl describe pod, undo: true]

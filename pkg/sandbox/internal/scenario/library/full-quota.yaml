description: |
  A ResourceQuota has no room for the second pod that a VM's migration needs.
  The checks warn of it. node-1 is held, and blocker VMCannotMove names the VM and the quota.
  Remedy: raise the quota.
vms: [{name: tenant, namespace: tenants, node: node-1}]
incidents:
- name: full-quota
  do:
  - create: {apiVersion: v1, kind: ResourceQuota, metadata: {namespace: tenants, name: budget}, spec: {hard: {requests.memory: 2Gi}}}
  - await: {exists: {apiVersion: v1, kind: ResourceQuota, namespace: tenants, name: budget, match: {status: {used: {requests.memory: 1304Mi}}}}}
  shows: {blocker: VMCannotMove, node: node-1, text: ResourceQuota tenants/budget}
  remedy:
  - runAdvice: kubectl patch resourcequota

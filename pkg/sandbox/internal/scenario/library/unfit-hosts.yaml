description: |
  One host has an 8 GiB state partition, on one the new elemental does not start, and one has
  certificates that are about to expire. The plan fails before ClusterUpgrading with nothing
  changed, and a blocker InspectionFailed for each.
  Remedy: delete the fallback OS image, repair the host, rotate the certificates; create a new plan.
hosts: {node-2: {statePartition: 8Gi}}
incidents:
- name: unfit-hosts/state-partition
  shows: {blocker: InspectionFailed, node: node-2, text: COS_STATE, ended: true}
  remedy: [runAdviceOnHost: {run: mount, node: node-2}]
- name: unfit-hosts/certificates
  do: [ageCertificates: node-3, annotatePlans: {management.harvesterhci.io/min-certs-expiration-in-day: "5"}]
  shows: {blocker: InspectionFailed, node: node-3, text: kube-scheduler.crt, ended: true}
  advice: raising spec.rkeConfig.rotateCertificates.generation
  remedy:
  - patch:
      apiVersion: provisioning.cattle.io/v1
      kind: Cluster
      namespace: fleet-local
      name: local
      with: {spec: {rkeConfig: {rotateCertificates: {generation: 1}}}}
  - undo: true
- name: unfit-hosts/elemental
  do: [failCommand: {run: elemental version, node: node-1}]
  shows: {blocker: InspectionFailed, node: node-1, text: does not run, ended: true}
  advice: a place where root can run programs
  remedy: [undo: true, retry: true]

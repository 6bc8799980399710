description: |
  The Version has the checksum of another file.
  The import succeeds. The plan fails before any node is touched, and gives both sums.
  Remedy: correct the Version, and create a new plan.
iso: {fault: wrong-checksum}
incidents:
- name: wrong-checksum
  shows: {failure: SHA-512, blocker: ISOCheckFailed}
  advice: the checksum that Harvester publishes
  remedy:
  - patch: {apiVersion: harvesterhci.io/v1beta1, kind: Version, namespace: harvester-system, with: {spec: {isoChecksum: $(CHECKSUM)}}}
  - retry: true

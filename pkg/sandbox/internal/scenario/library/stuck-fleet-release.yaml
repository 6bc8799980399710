description: |
  Fleet's Helm release is stranded in pending-upgrade.
  If it is so beforehand, the plan is refused. When Rancher's upgrade strands it, the cluster Job
  rolls it back once, with Warning HelmReleaseRolledBack.
  Remedy for the refusal: get rid of the pending revision.
fleet: {stuckRelease: fleet}
incidents:
- name: stuck-fleet-release/before
  do:
  - create:
      apiVersion: v1
      kind: Secret
      metadata:
        namespace: cattle-fleet-system
        name: sh.helm.release.v1.fleet.v9
        labels: {owner: helm, name: fleet, version: "9", status: pending-upgrade}
  shows: {refusal: "[helm-releases,"}
  remedy: [undo: true]
- name: stuck-fleet-release/during
  shows: {event: HelmReleaseRolledBack}

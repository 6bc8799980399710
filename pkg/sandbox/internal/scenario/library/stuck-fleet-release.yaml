description: |
  Fleet's Helm release is stranded in pending-upgrade.
  If it is so beforehand, the plan is refused. When Rancher's upgrade strands it, the cluster Job
  rolls it back once, with Warning HelmReleaseRolledBack.
  Remedy for the refusal: the helm rollback that it gives.
fleet: {stuckRelease: fleet}
incidents:
- name: stuck-fleet-release/before
  do:
  - create:
      apiVersion: v1
      kind: Secret
      metadata:
        namespace: cattle-fleet-system
        name: sh.helm.release.v1.fleet.v2
        labels: {owner: helm, name: fleet, version: "2", status: pending-upgrade}
      type: helm.sh/release.v1
      stringData:
        # Helm's encoding of a revision with no objects, pending since 2020.
        release: H4sIAAAAAAACA42PvQrDMAyE30WzDW5GP0enLkXYSmrwH5ZSCMHvHjtbt8INutMnxJ2QMRFYWCORgLotV3QzcygSSd8rzQcLpUF8qXEoGeyiIOS1gD2BBWXncVIp+5A3vdetoaeBr6GxvD3VWA7yA1nMYrR5DD2Nsbdeg4v4B9YVuA82mT8TCXoUnPNPid77BQ0siZXXAAAA
  shows: {refusal: "[helm-releases,"}
  remedy: [runAdvice: helm rollback]
- name: stuck-fleet-release/during
  shows: {event: HelmReleaseRolledBack}

description: |
  A VM backup is in progress, and a backup schedule is active.
  The plan is refused with both.
  Remedy: let the backup finish, and give the plan annotation suspend-backup-schedules. The manager
  then suspends the active schedule, and at the end resumes that one only.
incidents:
- name: running-backup/backup
  do:
  - create:
      <<: &backup {apiVersion: harvesterhci.io/v1beta1, kind: VirtualMachineBackup}
      metadata: {namespace: default, name: nightly}
      spec: &source {source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: vm-1}}
  shows: {refusal: "[backups,"}
  remedy:
  - patch: {<<: *backup, namespace: default, name: nightly, with: {status: {readyToUse: true}}}
- name: running-backup/schedule
  do:
  - create:
      <<: &schedule {apiVersion: harvesterhci.io/v1beta1, kind: ScheduleVMBackup}
      metadata: {namespace: default, name: hourly}
      spec: {cron: "0 * * * *", retain: 4, maxFailure: 2, suspend: false, vmbackup: *source}
  - create:
      <<: *schedule
      metadata: {namespace: default, name: retired}
      spec: {cron: "0 0 * * *", retain: 4, maxFailure: 2, suspend: true, vmbackup: *source}
      status: {suspended: true}
  shows: {refusal: "[backup-schedules,"}
  remedy:
  - annotatePlans: {management.harvesterhci.io/suspend-backup-schedules: "true"}
- name: running-backup/suspended
  shows: {event: BackupScheduleSuspended}

description: |
  A VM backup is in progress, and backup schedules are active.
  The plan is refused with each.
  Remedy: let the backup finish. Suspend one schedule by hand, and for the other give the plan annotation
  suspend-backup-schedules. The manager then suspends that, and at the end resumes that one only.
settings: {backup-target: '{"type": "nfs", "endpoint": "nfs://backups.example/vms"}'}
incidents:
- name: running-backup/backup
  do:
  - create:
      <<: &backup {apiVersion: harvesterhci.io/v1beta1, kind: VirtualMachineBackup}
      metadata: {namespace: default, name: nightly}
      spec: &source {source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: vm-1}}
  shows: {refusal: "[backups,"}
  advice: wait for it
  remedy:
  - patch: {<<: *backup, namespace: default, name: nightly, with: {status: {readyToUse: true}}}
- name: running-backup/by-hand
  do:
  - create:
      <<: &schedule {apiVersion: harvesterhci.io/v1beta1, kind: ScheduleVMBackup}
      metadata: {namespace: default, name: daily}
      spec: {cron: "30 0 * * *", retain: 4, maxFailure: 2, suspend: false, vmbackup: *source}
  shows: {refusal: "ScheduleVMBackup default/daily]"}
  remedy:
  - runAdvice: kubectl patch
  - await: {exists: {<<: *schedule, namespace: default, name: daily, match: {status: {suspended: true}}}}
- name: running-backup/schedule
  do:
  - create:
      <<: *schedule
      metadata: {namespace: default, name: hourly}
      spec: {cron: "0 * * * *", retain: 4, maxFailure: 2, suspend: false, vmbackup: *source}
  - create:
      <<: *schedule
      metadata: {namespace: default, name: retired}
      spec: {cron: "0 0 * * *", retain: 4, maxFailure: 2, suspend: true, vmbackup: *source}
      status: {suspended: true}
  shows: {refusal: "ScheduleVMBackup default/hourly]"}
  advice: annotate the plan with management.harvesterhci.io/suspend-backup-schedules=true
  remedy:
  - annotatePlans: {management.harvesterhci.io/suspend-backup-schedules: "true"}
- name: running-backup/suspended
  shows: {event: BackupScheduleSuspended}

description: |
  The backup target stops answering while the upgrade has a backup schedule suspended.
  Harvester refuses to resume the schedule, and blocker UndoRefused says why.
  Remedy: repair the target. After five minutes the plan would end without, and say what is left to do.
settings: {backup-target: &target '{"type": "nfs", "endpoint": "nfs://backups.example/vms"}'}
planAnnotations: {management.harvesterhci.io/suspend-backup-schedules: "true"}
incidents:
- name: backup-target-down/schedule
  do:
  - create:
      apiVersion: harvesterhci.io/v1beta1
      kind: ScheduleVMBackup
      metadata: {namespace: default, name: weekly}
      spec: {cron: "0 0 * * 0", retain: 4, maxFailure: 2, suspend: false, vmbackup: {source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: vm-1}}}
- name: backup-target-down
  when: {pod: {run: cluster-upgrade}}
  do:
  - patch:
      <<: &setting {apiVersion: harvesterhci.io/v1beta1, kind: Setting, name: backup-target}
      with: {value: '{"type": "nfs", "endpoint": "nfs://backups.invalid/vms"}'}
  shows: {blocker: UndoRefused, text: backup target}
  advice: remove the cause of the refusal
  remedy:
  - patch: {<<: *setting, with: {value: *target}}

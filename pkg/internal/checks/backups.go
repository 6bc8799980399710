package checks

import (
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

var backupChecks = []check{
	{name: "backups", needs: needs(backups), run: checkBackups},
	{name: "backup-schedules", needs: needs(schedules), run: checkBackupSchedules, skip: switchedOff(options.SuspendSchedules)},
}

type backupParts struct {
	backups   []*foreign.Backup
	schedules []*foreign.BackupSchedule
}

// checkBackups exists because a VM can be neither migrated nor stopped while it is backed up.
func checkBackups(s *snapshot) (found Findings) {
	for _, b := range s.backups {
		if !b.Status.ReadyToUse && b.Status.Error == nil {
			found = append(found, blocker(foreign.Backups.Ref(b.Namespace, b.Name), "wait for it; if it is stuck, give it up: kubectl delete virtualmachinebackups.harvesterhci.io -n "+b.Namespace+" "+b.Name,
				"please wait until all vmbackups are stopped, for example %s/%s is under processing", b.Namespace, b.Name))
		}
	}
	return found
}

func checkBackupSchedules(s *snapshot) (found Findings) {
	for _, schedule := range s.schedules {
		if !schedule.Status.Suspended {
			found = append(found, blocker(foreign.BackupSchedules.Ref(schedule.Namespace, schedule.Name),
				"kubectl patch schedulevmbackups -n "+schedule.Namespace+" "+schedule.Name+` --type merge -p '{"spec":{"suspend":true}}'`,
				"please suspend all backup/snapshot schedule, for example %s/%s is running", schedule.Namespace, schedule.Name,
			).overriddenBy(annotate(options.SuspendSchedules.Key, "true")+", to have it suspended and then resumed"))
		}
	}
	return found
}

package step

import (
	"cmp"
	"maps"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// maxMigrationBytes is the migrations' share of the 256 KiB that a Job's annotations may have.
const maxMigrationBytes = 96 << 10

type migrationKey struct {
	vm      string
	started int64
}

func (r *report) addMigrations(ended []contract.Migration) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.migrations == nil {
		r.migrations = map[migrationKey]contract.Migration{}
	}
	for _, migration := range ended {
		key := migrationKey{migration.VM, migration.Started.Unix()}
		migration.Ended = cmp.Or(r.migrations[key].Ended, migration.Ended)
		r.migrations[key] = migration
	}
}

// evacuation needs the mutex held. The failed tries, of which one VM can have any number, are left out first.
func (r *report) evacuation() *contract.Evacuation {
	if r.migrations == nil {
		return nil
	}
	all := slices.SortedFunc(maps.Values(r.migrations), func(a, b contract.Migration) int {
		if a.Failed != b.Failed {
			if a.Failed {
				return 1
			}
			return -1
		}
		return cmp.Or(a.Started.Compare(b.Started.Time), cmp.Compare(a.VM, b.VM))
	})
	const bytesBesideNames = 100
	room := maxMigrationBytes
	for i, migration := range all {
		if room -= len(migration.VM) + len(migration.To) + bytesBesideNames; room < 0 {
			return &contract.Evacuation{Migrations: all[:i], Omitted: len(all) - i}
		}
	}
	return &contract.Evacuation{Migrations: all}
}

package cli

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// stoppedText names so many of the VMs that are off. The list of a finished plan is as it was at its end.
func stoppedText(vms []v1beta1.StoppedVM, finished bool, most int) string {
	if len(vms) == 0 {
		return ""
	}
	heading := "Off because of the upgrade"
	if finished {
		heading = "Still off when the plan ended"
	}
	var rows [][]string
	for _, vm := range vms[:min(most, len(vms))] {
		rows = append(rows, []string{"  " + vm.Namespace + "/" + vm.Name, vm.Node, "since " + moment(vm.Since.Time)})
	}
	text := fmt.Sprintf("%s: %s\n%s", heading, count(len(vms), "VM"), table(rows))
	if len(vms) > most {
		text += fmt.Sprintf("  and %d more: kubectl upgradeplan status -o yaml\n", len(vms)-most)
	}
	return text
}

func stoppedNames(vms []v1beta1.StoppedVM) string {
	names := sets.New[string]()
	for _, vm := range vms {
		names.Insert(vm.Namespace + "/" + vm.Name)
	}
	return some(names)
}

// lastSeenOff is for a plan that is gone, and has taken its list with it.
func lastSeenOff(vms []v1beta1.StoppedVM) string {
	return prefixed(" When it was last seen, these VMs were off: ", stoppedNames(vms))
}

func moment(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05 UTC") }

package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARemedysCommandsCanBePasted(t *testing.T) {
	long := "kubectl annotate node a" + strings.Repeat(" key-", 20)
	assert.Equal(t, "R if it stays:\n  "+long+"\n  kubectl uncordon a\n  then check again\n",
		wrapRemedy("R ", "if it stays: "+long+"; kubectl uncordon a; then check again"))
	assert.Equal(t, "R use a name that kubectl get nodes shows\n", wrapRemedy("R ", "use a name that kubectl get nodes shows"))
}

func TestProseNeverBreaksACommand(t *testing.T) {
	for _, command := range []string{
		"kubectl upgradeplan status --watch", "kubectl get versions.harvesterhci.io -n harvester-system", "journalctl -u upgrade-reboot",
		`kubectl patch up a --type merge -p '{"spec": {"a": 1, "to": 2}}'`,
	} {
		for _, after := range []string{"", ". Then go on", " shows", ", or wait"} {
			for before := range 40 {
				text := wrap("Note: ", strings.Repeat("a ", before)+command+after+strings.Repeat(" and more", 20))
				assert.Contains(t, text, command)
				assert.NotRegexp(t, `.{81}`, text)
			}
		}
	}
}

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

package rancher

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func saying(message string) Wait {
	return WaitOf(&foreign.ControlPlane{Status: foreign.ControlPlaneStatus{Conditions: foreign.Conditions{{Type: "Ready", Status: "Unknown", Message: message}}}})
}

func TestOnlyAWaitForOneMachineNamesIt(t *testing.T) {
	for message, want := range map[string]Wait{
		"configuring control plane node(s) m-1: waiting for probes: etcd": {verb: "configuring", Tier: ControlPlane, Machine: "m-1", Detail: "waiting for probes: etcd"},
		"configuring etcd node(s) m-1,m-2":                                {verb: "configuring", Tier: Etcd},
		"draining worker node(s) m-1,m-2,m-3 and 4 more":                  {verb: "draining", Tier: Worker},
		"m-1,m-2": {},
	} {
		want.Message = message
		assert.Equal(t, want, saying(message))
	}
}

func TestComplaintsComeAfterTheLastTier(t *testing.T) {
	for message, want := range map[string]bool{
		"non-ready bootstrap machine(s) m-1: Node condition DiskPressure is True":           true,
		"failing worker machine(s) m-1,m-2":                                                 true,
		"non-ready bootstrap machine(s) m-1 and join url to be available on bootstrap node": false,
		"configuring worker node(s) m-1: failure while applying plan":                       false,
	} {
		assert.Equal(t, want, saying(message).Complaint(), message)
	}
}

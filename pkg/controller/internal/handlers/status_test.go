package handlers

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
)

func TestAFailureGivesItsErrorOnce(t *testing.T) {
	for want, failure := range map[string]upgrade.Failure{
		"the plan was aborted":                {Message: "the plan was aborted"},
		"the job failed: no space":            {Message: "the job failed", Cause: "no space\nlast log lines"},
		"node a upgrade failed: exit code 1":  {Message: "node a upgrade failed: exit code 1", Cause: "exit code 1"},
		"node a upgrade failed: disk is full": {Message: "node a upgrade failed: disk is full", Cause: "step write-os: disk is full"},
	} {
		assert.Equal(t, want, withCause(failure))
	}
}

// Package panics keeps a bug from ending the process, which may be Harvester's own.
package panics

import (
	"fmt"
	"runtime/debug"

	"github.com/sirupsen/logrus"
)

// AsError must be deferred. It stops a panic, logs its stack, and sets err to the prefix and the cause.
func AsError(err *error, prefix string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: %v", prefix, cause)
		logrus.Errorf("The upgrade manager recovered from %v\n%s", *err, debug.Stack())
	}
}

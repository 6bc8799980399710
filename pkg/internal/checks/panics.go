package checks

import (
	"fmt"
	"runtime/debug"

	"github.com/sirupsen/logrus"
)

// survive turns a panic into an error. The checks run in goroutines of their own, where a panic
// would end the process, which may be Harvester's.
func survive(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			logrus.Errorf("A pre-flight check panicked: %v\n%s", cause, debug.Stack())
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}

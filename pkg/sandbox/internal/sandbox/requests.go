package sandbox

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
)

// requestLog writes down the manager's requests, and keeps them.
type requestLog struct {
	mu   sync.Mutex
	file *os.File
	all  []front.Request
}

func (s *Sandbox) openRequestLog() (err error) {
	if s.requests.file, err = os.Create(s.path(logsDir, "manager-requests.log")); err == nil {
		s.onClose(s.requests.file.Close)
	}
	return err
}

func (l *requestLog) note(request front.Request) {
	if request.User != managerUser && request.User != harvesterUser {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A watch may end after the file is closed.
	_, _ = fmt.Fprintf(l.file, "%s %8s %s %s %s\n", request.Began.Format("15:04:05.000"),
		time.Since(request.Began).Round(100*time.Microsecond), request.Pod, request.Method, request.URL.RequestURI())
	l.all = append(l.all, request)
}

// ManagerRequests gives those of the manager's requests so far that match.
func (s *Sandbox) ManagerRequests(matches func(front.Request) bool) []front.Request {
	s.requests.mu.Lock()
	defer s.requests.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests.all), func(request front.Request) bool { return !matches(request) })
}

// Package repo judges an ISO and serves its files over HTTP, without mounting it.
package repo

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// Options say which ISO to serve.
type Options struct {
	ISO string
	// Size is the ISO's length, which leaves out any padding after it. Zero means the whole file.
	Size int64
	// Checksum is the SHA-512 that the ISO must have, if any.
	Checksum string
}

// verdict has a usable ISO or the reason why there is none.
type verdict struct {
	iso     *contents
	problem string
}

type server struct {
	iso     string
	verdict atomic.Pointer[verdict]
}

// Serve answers on the listener until the context ends. A bad ISO is no error: it is reported to
// whoever asks. A volume that cannot be read is one, since a new pod may fare better.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	defer listener.Close()
	disk, err := os.Open(options.ISO)
	if err != nil {
		return err
	}
	defer disk.Close()

	s := server{iso: options.ISO}
	web := &http.Server{Handler: &s, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	group, running := errgroup.WithContext(ctx)
	// Clients resume, so nothing is gained by waiting for their downloads.
	context.AfterFunc(running, func() { web.Close() })
	group.Go(func() error { return web.Serve(listener) })
	group.Go(func() error { return s.judge(running, disk, options) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *server) judge(ctx context.Context, disk *os.File, options Options) error {
	iso, err := inspect(ctx, disk, options)
	switch {
	case ctx.Err() != nil || isUnreadable(err):
		return err
	case err != nil:
		const prefix = "the ISO cannot be used: "
		problem := prefix + strings.TrimPrefix(err.Error(), prefix)
		logrus.Error(problem)
		s.verdict.Store(&verdict{problem: problem})
	default:
		logrus.Infof("Serving Harvester %s", iso.Release.Harvester)
		s.verdict.Store(&verdict{iso: iso})
	}
	return nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	verdict := s.verdict.Load()
	name, isFile := strings.CutPrefix(r.URL.Path, contract.RepoFilesPath+"/")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the repo is read-only", http.StatusMethodNotAllowed)
	case verdict == nil:
		http.Error(w, "the ISO is being checked", http.StatusServiceUnavailable)
	case r.URL.Path == contract.RepoHealthPath:
		if err := verdict.probe(s.iso); err != nil {
			logrus.WithError(err).Error("The ISO's volume cannot be read")
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	case r.URL.Path == contract.RepoStatusPath:
		verdict.serveStatus(w, r.URL.Query().Get(release.RepoSourceParameter))
	case !isFile:
		http.NotFound(w, r)
	case verdict.iso == nil:
		http.Error(w, verdict.problem, http.StatusServiceUnavailable)
	default:
		verdict.iso.serveFile(w, r, name)
	}
}

func (v *verdict) serveStatus(w http.ResponseWriter, source string) {
	status := release.RepoStatus{Problem: v.problem}
	if v.iso != nil {
		var err error
		if status, err = v.iso.status(source); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(status); err != nil {
		logrus.WithError(err).Debug("The status did not reach its reader")
	}
}

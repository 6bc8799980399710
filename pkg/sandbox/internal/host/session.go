package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/launcher"
)

// Access is what a container's spec lets it do to its host.
type Access struct {
	// Privileged means a privileged container that runs as root.
	Privileged bool
	// RootMounted means that the host's "/" is mounted, writable.
	RootMounted bool
	HostPID     bool
	// Pod is the container's, and is empty for a unit and for a person.
	Pod string
}

// Session is one process's view of the host. Its mounts end with it, as they would with its mount namespace.
type Session struct {
	host   *Host
	access Access
	// person is set for an operator who has logged in.
	person bool

	mu sync.Mutex
	// mounts gives the source of each mount by the local path of its mount point.
	mounts map[string]string
}

// call is one run of a host command.
type call struct {
	*Session
	ctx   context.Context
	args  []string
	stdin io.Reader
}

type program func(*call) (stdout string, err error)

// exitError is a failure with an exit code other than 1.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

// systemPrograms are the programs of the OS by path. It is filled in init because systemctl leads back to it.
var systemPrograms map[string]program

func init() {
	systemPrograms = map[string]program{
		"/usr/bin/systemctl":     systemctl,
		"/usr/bin/mount":         mount,
		"/usr/bin/umount":        umount,
		"/usr/bin/stat":          stat,
		"/usr/bin/du":            du,
		"/usr/bin/rm":            rm,
		"/usr/bin/nproc":         nproc,
		"/usr/bin/fallocate":     fallocate,
		"/usr/bin/grub2-editenv": grubEditEnv,
		"/usr/sbin/blkid":        blkid,
		"/usr/sbin/reboot":       reboot,
	}
}

// Open begins a session.
func (h *Host) Open(access Access) *Session {
	return &Session{host: h, access: access, mounts: map[string]string{}}
}

// Shell runs a line of commands joined by &&, as an operator who has logged in as root.
func (h *Host) Shell(ctx context.Context, line string) error {
	session := h.Open(Access{Privileged: true, RootMounted: true, HostPID: true})
	session.person = true
	defer session.Close()
	for command := range strings.SplitSeq(line, " && ") {
		if result := session.Run(ctx, h.Root(), words(command), nil); result.Code != 0 {
			return fmt.Errorf("on %s: %s", h.Name(), result.Stderr)
		}
	}
	return nil
}

// Close drops the session's mounts.
func (s *Session) Close() {
	s.mu.Lock()
	points := slices.Collect(maps.Keys(s.mounts))
	s.mu.Unlock()
	for _, point := range points {
		s.unmount(point)
	}
}

// Run plays a command as chroot(8) would run it under root.
func (s *Session) Run(ctx context.Context, root string, argv []string, stdin io.Reader) launcher.Result {
	stdout, err := s.run(ctx, root, argv, stdin)
	if err == nil {
		return launcher.Result{Stdout: stdout}
	}
	failure := exitError{code: 1}
	errors.As(err, &failure)
	message := strings.ReplaceAll(fmt.Sprintf("%s: %v\n", path.Base(argv[0]), err), s.host.Root(), "")
	s.host.logf("  exit %d: %s", failure.code, message)
	return launcher.Result{Stdout: stdout, Stderr: message, Code: failure.code}
}

func (s *Session) run(ctx context.Context, root string, argv []string, stdin io.Reader) (string, error) {
	h := s.host
	switch {
	case !s.access.Privileged:
		return "", exitError{125, "cannot change root directory: operation not permitted: the container is not privileged or not root"}
	case !s.access.RootMounted || path.Clean(root) != h.Root():
		return "", exitError{125, "cannot change root directory: the host's root is not mounted, writable, at the given path"}
	}
	words := append([]string{path.Base(argv[0])}, argv[1:]...)
	h.record(words)
	play, err := h.find(argv[0])
	if err != nil {
		return "", err
	}
	if h.opts.OnCommand != nil && s.access.Pod != "" {
		h.opts.OnCommand(s.access.Pod, words)
	}
	if err := h.applyFaults(ctx, words); err != nil {
		return "", err
	}
	if !read(h, &h.state.Up) {
		return "", errors.New("the host is down")
	}
	return play(&call{Session: s, ctx: ctx, args: argv[1:], stdin: stdin})
}

// find looks a program up on the host's disk. RKE2's programs are not on the PATH.
func (h *Host) find(name string) (program, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = []string{"/usr/sbin/" + name, "/usr/bin/" + name}
	}
	for _, candidate := range candidates {
		local := h.Path(candidate)
		info, err := os.Stat(local)
		if err != nil {
			continue
		}
		if info.IsDir() || info.Mode()&0o100 == 0 {
			return nil, exitError{126, "permission denied"}
		}
		if play, ok := systemPrograms[strings.TrimPrefix(local, h.Root())]; ok {
			return play, nil
		}
		switch local {
		case h.Path(rke2Bin + "/ctr"):
			return ctr, nil
		case h.Path(rke2Bin + "/crictl"):
			return crictl, nil
		case h.Path(rke2Bin + "/kubectl"):
			return kubectl, nil
		}
		if content, _ := os.ReadFile(local); len(content) > 0 && slices.Equal(content, h.opts.Elemental) {
			return elemental, nil
		}
		return nil, exitError{126, "exec format error: not a program that the sandbox plays"}
	}
	return nil, exitError{127, "no such file or directory"}
}

func (h *Host) record(words []string) {
	line := strings.Join(words, " ")
	h.mu.Lock()
	h.commands = append(h.commands, line)
	h.mu.Unlock()
	h.logf("$ %s", line)
}

// Commands lists the commands run so far, each with its program's base name.
func (h *Host) Commands() []string { return slices.Clone(read(h, &h.commands)) }

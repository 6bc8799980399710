package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/launcher"
)

// The variables through which the toolkit learns where its host is and how to run commands there.
const (
	EnvRoot     = "HARVESTER_UPGRADE_HOST_ROOT"
	EnvLauncher = "HARVESTER_UPGRADE_HOST_LAUNCHER"
)

// Launchers hands out launchers: small scripts that pass a host command to the sandbox over a unix socket.
type Launchers struct {
	dir, program string
	listener     net.Listener
	sessions     sync.Map
}

// NewLaunchers listens for launchers, which it keeps in dir. program is the sandbox's executable.
func NewLaunchers(dir, program string) (*Launchers, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// An abstract socket, because a path under dir may be longer than a socket's name can be.
	listener, err := net.Listen("unix", "@upgrade-sandbox-"+rand.Text())
	if err != nil {
		return nil, err
	}
	l := &Launchers{dir: dir, program: program, listener: listener}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(conn)
		}
	}()
	return l, nil
}

// Close stops listening.
func (l *Launchers) Close() error { return l.listener.Close() }

// Issue opens a session on a host and writes the launcher that leads to it. revoke ends both.
func (l *Launchers) Issue(h *Host, access Access) (path string, revoke func(), err error) {
	token := rand.Text()
	path = filepath.Join(l.dir, token)
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s %s %s \"$@\"\n", ShellQuote(l.program), launcher.Subcommand, l.listener.Addr(), token)
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		return "", nil, err
	}
	session := h.Open(access)
	l.sessions.Store(token, session)
	return path, func() {
		l.sessions.Delete(token)
		session.Close()
		_ = os.Remove(path)
	}, nil
}

func (l *Launchers) serve(conn net.Conn) {
	defer conn.Close()
	var request launcher.Request
	if json.NewDecoder(conn).Decode(&request) != nil || len(request.Argv) == 0 {
		return
	}
	session, ok := l.sessions.Load(request.Token)
	if !ok {
		return
	}
	// The command dies with its launcher.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()
	_ = json.NewEncoder(conn).Encode(session.(*Session).Run(ctx, request.Root, request.Argv, bytes.NewReader(request.Stdin)))
}

// ShellQuote makes one shell word of s.
func ShellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

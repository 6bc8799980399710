package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// LauncherCommand is the hidden subcommand of the sandbox that calls Launch.
const LauncherCommand = "launch"

// The variables through which the toolkit learns where its host is and how to run commands there.
const (
	EnvRoot     = "HARVESTER_UPGRADE_HOST_ROOT"
	EnvLauncher = "HARVESTER_UPGRADE_HOST_LAUNCHER"
)

type launchRequest struct {
	Token, Root string
	Argv        []string
	Stdin       []byte
}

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
func (l *Launchers) Issue(h *Host, access Access) (launcher string, revoke func(), err error) {
	token := rand.Text()
	launcher = filepath.Join(l.dir, token)
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s %s %s \"$@\"\n", ShellQuote(l.program), LauncherCommand, l.listener.Addr(), token)
	if err := os.WriteFile(launcher, []byte(script), 0o700); err != nil {
		return "", nil, err
	}
	session := h.Open(access)
	l.sessions.Store(token, session)
	return launcher, func() {
		l.sessions.Delete(token)
		session.Close()
		_ = os.Remove(launcher)
	}, nil
}

func (l *Launchers) serve(conn net.Conn) {
	defer conn.Close()
	var request launchRequest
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

// Launch is the launcher's side. args are the socket, the token, the host root and the command.
func Launch(args []string, stdin io.Reader) (Result, error) {
	if len(args) < 4 {
		return Result{}, errors.New("a launcher needs a host root and a command")
	}
	request := launchRequest{Token: args[1], Root: args[2], Argv: args[3:]}
	if args[len(args)-1] == "-" {
		var err error
		if request.Stdin, err = io.ReadAll(stdin); err != nil {
			return Result{}, err
		}
	}
	conn, err := net.Dial("unix", args[0])
	if err != nil {
		return Result{}, err
	}
	defer conn.Close()
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return Result{}, err
	}
	var result Result
	if err := json.NewDecoder(conn).Decode(&result); err != nil {
		return Result{}, fmt.Errorf("the sandbox did not answer: %w", err)
	}
	return result, nil
}

// ShellQuote makes one shell word of s.
func ShellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

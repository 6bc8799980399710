// Package launcher is the hidden subcommand that the toolkit's pods run in place of chroot. It passes a
// host command to the sandbox over a unix socket.
//
// A run starts it hundreds of times, and initialising Kubernetes' packages would be most of its cost. So it
// runs from init, and imports only the standard library, which lets it go before them.
package launcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// Subcommand is followed by the socket, the token, the host root and the command.
const Subcommand = "launch-on-sandbox-host"

// The exit code of chroot(8) when it fails itself.
const ownFailure = 125

// Request asks the sandbox to play a command.
type Request struct {
	Token, Root string
	Argv        []string
	Stdin       []byte
}

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func init() {
	if len(os.Args) < 2 || os.Args[1] != Subcommand {
		return
	}
	result, err := launch(os.Args[2:])
	if err != nil {
		result = Result{Stderr: fmt.Sprintln("launcher:", err), Code: ownFailure}
	}
	fmt.Fprint(os.Stdout, result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	// Under the race detector os.Exit would wait for a second.
	syscall.Exit(result.Code)
}

func launch(args []string) (result Result, err error) {
	if len(args) < 4 {
		return result, errors.New("it needs a host root and a command")
	}
	request := Request{Token: args[1], Root: args[2], Argv: args[3:]}
	if args[len(args)-1] == "-" {
		if request.Stdin, err = io.ReadAll(os.Stdin); err != nil {
			return result, err
		}
	}
	conn, err := net.Dial("unix", args[0])
	if err != nil {
		return result, err
	}
	defer conn.Close()
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return result, err
	}
	if err := json.NewDecoder(conn).Decode(&result); err != nil {
		return result, fmt.Errorf("the sandbox did not answer: %w", err)
	}
	return result, nil
}

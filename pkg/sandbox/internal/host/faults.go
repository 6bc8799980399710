package host

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
)

// fault applies to the commands that have its first word as program and its other words among their arguments.
type fault struct {
	words []string
	// hold is nil for a fault that fails the command.
	hold *Hold
}

// Hold keeps matching commands from starting.
type Hold struct {
	reached, released chan struct{}
	reach, release    func()
}

// Reached is closed once a command waits at the hold.
func (h *Hold) Reached() <-chan struct{} { return h.reached }

// Release lets waiting and later commands run.
func (h *Hold) Release() { h.release() }

// Fail makes a command, such as "elemental upgrade", exit 1 without effect until undo is called.
func (h *Host) Fail(command string) (undo func()) {
	return h.addFault(&fault{words: strings.Fields(command)})
}

// Hold makes a command, such as "ctr import", wait before it starts.
func (h *Host) Hold(command string) *Hold {
	hold := &Hold{reached: make(chan struct{}), released: make(chan struct{})}
	hold.reach = sync.OnceFunc(func() { close(hold.reached) })
	hold.release = sync.OnceFunc(func() { close(hold.released) })
	h.addFault(&fault{words: strings.Fields(command), hold: hold})
	return hold
}

func (h *Host) addFault(f *fault) (remove func()) {
	h.update(func() { h.faults = append(h.faults, f) })
	return func() {
		h.update(func() {
			h.faults = slices.DeleteFunc(slices.Clone(h.faults), func(other *fault) bool { return other == f })
		})
	}
}

func (h *Host) applyFaults(ctx context.Context, words []string) error {
	for _, f := range read(h, &h.faults) {
		if !f.matches(words) {
			continue
		}
		if f.hold == nil {
			return errors.New("input/output error (injected by the sandbox)")
		}
		f.hold.reach()
		select {
		case <-f.hold.released:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (f *fault) matches(words []string) bool {
	return len(f.words) > 0 && f.words[0] == words[0] &&
		!slices.ContainsFunc(f.words[1:], func(word string) bool { return !slices.Contains(words[1:], word) })
}

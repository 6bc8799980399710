// Package testenv finds the programs that tests run.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

const (
	requireProgramsEnv = "REQUIRE_PROGRAMS"
	binDirEnv          = "UPGRADE_BIN_DIR"
)

// Tests start in their package's folder. It is read now because a test may leave it.
var startDir, startDirErr = os.Getwd()

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	if err != nil {
		t.Fatalf("finding the checkout: %v", err)
	}
	return root
}

func findRoot() (string, error) {
	if startDirErr != nil {
		return "", startDirErr
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above " + startDir)
}

// Program returns the path of a program from the checkout's bin/tools, or else from PATH.
// Without it the test is skipped, or fails if REQUIRE_PROGRAMS is true. With -short it is always skipped.
func Program(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs " + name)
	}
	for _, candidate := range []string{filepath.Join(Root(t), "bin", "tools", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(t, name+" is neither in bin/tools nor on PATH: docs/development.md says how to get it")
	return ""
}

// Skip skips a test that this machine cannot run, or fails it if REQUIRE_PROGRAMS is true.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv(requireProgramsEnv) == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Binaries returns a folder that holds the project's four programs: UPGRADE_BIN_DIR if it is
// set, or else bin/test, which is brought up to date once per test process.
func Binaries(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs the project's programs")
	}
	if dir := os.Getenv(binDirEnv); dir != "" {
		return dir
	}
	dir, err := buildOnce()
	if err != nil {
		t.Fatalf("building the programs: %v", err)
	}
	return dir
}

// The folder is a fixed one because no test outlives the others to remove a temporary one,
// and because go build then links only what has changed.
var buildOnce = sync.OnceValues(func() (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test processes of several packages run at once; only one may write the programs.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", dir, err)
	}
	// A version control stamp would relink every program after each commit.
	build := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./cmd/...")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return dir, nil
})

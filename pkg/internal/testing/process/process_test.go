package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func shell(t *testing.T, script string) (*Process, func() string) {
	log := filepath.Join(t.TempDir(), "log")
	p, err := Start(Spec{Path: "/bin/sh", Args: []string{"-c", script}, Env: []string{"GIVEN=yes"}, Log: log})
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p, func() string {
		output, _ := os.ReadFile(log)
		return strings.TrimSpace(string(output))
	}
}

func TestEnvironmentIsNotInherited(t *testing.T) {
	t.Setenv("INHERITED", "yes")
	p, output := shell(t, `echo "$GIVEN,$INHERITED" >&2; exit 3`)
	require.Equal(t, 3, p.ExitCode())
	require.Equal(t, "yes,", output())
}

func TestChildrenEndWithTheProgram(t *testing.T) {
	for code, end := range map[int]func(*Process){137: (*Process).Kill, 143: (*Process).Terminate} {
		p, output := shell(t, "sleep 600 & echo $!; wait")
		require.Eventually(t, func() bool { return output() != "" }, time.Minute, 10*time.Millisecond)
		require.Positive(t, p.PeakRSSKiB())
		end(p)
		require.Equal(t, code, p.ExitCode())
		require.Eventually(t, func() bool {
			// A zombie has no command line either.
			command, _ := os.ReadFile("/proc/" + output() + "/cmdline")
			return len(command) == 0
		}, time.Minute, 10*time.Millisecond)
	}
}

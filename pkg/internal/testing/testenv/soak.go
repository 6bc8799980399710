package testenv

import (
	"os"
	"testing"
)

func soaking() bool { return os.Getenv("SOAK") == "true" }

// SoakOnly skips a test that is too long for every run.
func SoakOnly(t testing.TB) {
	t.Helper()
	if !soaking() {
		t.Skip("scripts/soak runs this test")
	}
}

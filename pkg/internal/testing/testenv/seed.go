package testenv

import (
	"flag"
	"testing"
)

// SeedProperties makes the test binary's property tests draw the same cases on every run. A seed
// given with -rapid.seed wins, and with SOAK=true each run draws a new one.
func SeedProperties(t testing.TB) {
	t.Helper()
	if soaking() || flag.Lookup("rapid.seed").Value.String() != "0" {
		return
	}
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
}

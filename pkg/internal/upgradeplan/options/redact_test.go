package options

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRedactURLs(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		"is it ready? ask ops@example.com #2":    "is it ready? ask ops@example.com #2",
		"https://files.test:8443/a@b/h.iso":      "https://files.test:8443/a@b/h.iso",
		"https://me:secret@files.test/h.iso":     "https://files.test/h.iso",
		"HTTP://token@[::1]:80/h.iso#secret":     "HTTP://[::1]:80/h.iso",
		"https://me:se@cret@files.test/h.iso":    "https://files.test/h.iso",
		"https://me:se/c#r?et@files.test/h.iso":  "https://files.test/h.iso",
		"https://me:s@e/cret@files.test/a&b.iso": "https://files.test/a&b.iso",
		"https://me:100%@files.test/h.iso?a=b":   "https://files.test/h.iso",
		"https://files.test?who=a@b&sig=secret":  "https://files.test",
		"https://files.test/h.iso?a=http://b?c":  "https://files.test/h.iso",
		"from http://a/h?sig=1: 404 (ftp://u@b)": "from http://a/h: 404 (ftp://b)",

		`Get "http://me:***@a/h?sig=1": refused`:         `Get "http://a/h": refused`,
		`{"m":"Get \"http://a/h?x=1\u0026sig=2\": EOF"}`: `{"m":"Get \"http://a/h\": EOF"}`,
		"url: 'http://a/h?sig=1'\nnext: line":            "url: 'http://a/h'\nnext: line",
	} {
		assert.Equal(t, want, RedactURLs(text))
		assert.Equal(t, want, RedactURLs(want), "a second time")
	}
}

func TestScrub(t *testing.T) {
	assert.Equal(t, " [2Ja  b\n\tc 1m é\ufffd http://h/", Scrub("\x1b[2Ja\a\rb\n\tc\u009b1m\u202eé\x9b http://u:p@h/?s"))
}

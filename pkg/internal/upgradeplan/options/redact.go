package options

import (
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

var urlInText = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]*://[^\s"]+`)

// RedactURLs takes the user, password, query and fragment out of every URL in a text.
// That is where a download's credentials and signature are.
func RedactURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlInText.ReplaceAllStringFunc(text, func(found string) string {
		// What closes the sentence or the quotation is not the URL's.
		address := strings.TrimRight(found, ".,:;)'>`\\")
		return redactURL(address) + found[len(address):]
	})
}

func redactURL(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	// A password with an unescaped /, ? or # runs on past where the host should end.
	authority := before(rest, "/?#")
	if _, err := url.Parse("//" + authority); err != nil {
		// If the @ was the query's after all, an & is all that is left of its form.
		return scheme + "://" + before(rest[strings.LastIndex(rest, "@")+1:], "?#&")
	}
	if rest = before(rest, "?#"); strings.Contains(authority, "@") {
		rest = rest[strings.LastIndex(rest, "@")+1:]
	}
	return scheme + "://" + rest
}

// Scrub makes a text from the cluster fit to show: it redacts URLs, and blanks the characters that
// would steer a terminal.
func Scrub(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, RedactURLs(text))
}

// before returns the text up to the first of the characters.
func before(text, characters string) string {
	if at := strings.IndexAny(text, characters); at >= 0 {
		return text[:at]
	}
	return text
}

package options

import (
	"net/url"
	"regexp"
	"strings"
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
	authority := before(rest, "/?#")
	if _, err := url.Parse("//" + authority); err != nil && strings.Contains(rest, "@") {
		// A password with an unescaped /, ? or # runs on past where the host should end.
		authority = rest
	}
	return scheme + "://" + before(rest[strings.LastIndex(authority, "@")+1:], "?#&")
}

// before gives the text up to the first of the characters.
func before(text, characters string) string {
	if at := strings.IndexAny(text, characters); at >= 0 {
		return text[:at]
	}
	return text
}

package front

import (
	"net/http"
	"net/url"
	"regexp"
	"time"
)

var collectionPath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/)?[^/]+$`)

// Request is one that has passed through the front.
type Request struct {
	// Pod is empty unless the caller's token is a pod's.
	User, Pod string
	Method    string
	URL       url.URL
	Began     time.Time
}

// IsList reports whether the request begins to list a collection. Its further pages do not count.
func (r Request) IsList() bool {
	query := r.URL.Query()
	return r.Method == http.MethodGet && collectionPath.MatchString(r.URL.Path) && query.Get("watch") != "true" && !query.Has("continue")
}

package front

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// Caller is who makes a request. Pod and Node are empty unless its token is a pod's.
type Caller struct{ User, Pod, Node string }

// Witness is told what a watch on the API server does not show.
type Witness interface {
	// Reading is told of each answer to a get or list of a custom resource, before the caller is. Unless
	// it returns nil, that function is called for each object in the answer.
	Reading(c Caller, resource string) (shown func(namespace, name, resourceVersion string))
	// Writing is told of each write but a dry run, as it arrives.
	Writing(c Caller, r *http.Request)
	// DeleteRequested is told of each request to delete a named object, before the API server is.
	DeleteRequested(resource, namespace, name, user string)
	// VMRequested is told of each authorised action on a VM, before KubeVirt is.
	VMRequested(c Caller, action, namespace, name string) (answered func(accepted bool))
}

// readPath yields the resource of an object or a collection.
var readPath = regexp.MustCompile(`^/apis/[^/]+/[^/]+/(?:namespaces/[^/]+/)?([^/]+)(?:/[^/]+)?$`)

func witnessed(r *http.Request) Caller {
	_, pod := PodOf(r)
	return Caller{userOf(r), pod, strings.Join(callerOf(r).Extra["authentication.kubernetes.io/node-name"], "")}
}

func (f *Front) noteRead(response *http.Response) error {
	r := response.Request
	match := readPath.FindStringSubmatch(r.URL.Path)
	if match == nil || r.Method != http.MethodGet || response.StatusCode != http.StatusOK || r.URL.Query().Has("watch") {
		return nil
	}
	shown := f.opts.Witness.Reading(witnessed(r), match[1])
	if shown == nil {
		return nil
	}
	body, err := rereadable(response)
	var document io.Reader = bytes.NewReader(body)
	if err == nil && response.Header.Get("Content-Encoding") == "gzip" {
		document, err = gzip.NewReader(document)
	}
	if err != nil {
		return err
	}
	type object struct {
		Metadata struct{ Namespace, Name, ResourceVersion string }
	}
	var answer struct {
		object
		Items []object
	}
	_ = json.NewDecoder(document).Decode(&answer) // only bare metadata comes in another encoding
	for _, o := range append(answer.Items, answer.object) {
		if meta := o.Metadata; meta.Name != "" {
			shown(meta.Namespace, meta.Name, meta.ResourceVersion)
		}
	}
	return nil
}

// rereadable reads a response's body, and leaves it to be read again.
func rereadable(response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

// answerWatcher tells whether an answer is a success, before the caller learns it.
type answerWatcher struct {
	http.ResponseWriter
	answered func(accepted bool)
}

func (a answerWatcher) WriteHeader(code int) {
	a.answered(code < http.StatusMultipleChoices)
	a.ResponseWriter.WriteHeader(code)
}

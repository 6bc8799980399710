package sandbox

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/judge"
)

var stopPath = regexp.MustCompile(`^/apis/subresources.kubevirt.io/v1/namespaces/([^/]+)/virtualmachines/([^/]+)/stop$`)

// witness tells the judge what passes through the front.
type witness struct{ *judge.Judge }

func (w witness) Reading(c front.Caller, resource string) func(namespace, name, resourceVersion string) {
	return w.Judge.Reading(judge.Caller(c), resource)
}

func (w witness) VMRequested(c front.Caller, action, namespace, name string) func(accepted bool) {
	return w.Judge.VMRequested(judge.Caller(c), action, namespace, name)
}

func (w witness) Writing(c front.Caller, r *http.Request) {
	switch path, stop := r.URL.Path, stopPath.FindStringSubmatch(r.URL.Path); {
	case stop != nil:
		w.Requesting(judge.Caller(c), judge.StopVM, stop[1]+"/"+stop[2])
	case r.Method == http.MethodPost && strings.HasSuffix(path, "/virtualmachineinstancemigrations"):
		w.Requesting(judge.Caller(c), judge.Migrate, "")
	case path == "/apis/provisioning.cattle.io/v1/namespaces/fleet-local/clusters/local":
		body, _ := io.ReadAll(r.Body) // a body that is cut short fails further on
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("kubernetesVersion")) {
			w.Requesting(judge.Caller(c), judge.RequestRKE2, "")
		}
	}
}

// commandBegins tells the judge of a pod's command that disrupts its host.
func (w witness) commandBegins(node, pod string, words []string) {
	has := func(word string) bool { return slices.Contains(words[1:], word) }
	isAgent := func(word string) bool { return strings.HasPrefix(word, "rancher-system-agent") }
	switch {
	case words[0] == "elemental" && has("upgrade"):
		w.Disrupting(pod, node, judge.WriteOS, "")
	// Besides the agent, a host runs only units that are copies of the toolkit, and their work is to reboot.
	case words[0] == "systemctl" && (has("start") || has("restart")) && !slices.ContainsFunc(words, isAgent):
		w.Disrupting(pod, node, judge.ArmReboot, "")
	}
}

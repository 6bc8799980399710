package caches

import (
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// MachinePlan is the metadata of a machine-plan Secret, where Rancher and we exchange hooks. The
// data is never cached: it runs to hundreds of KiB a node, and holds the cluster's join token.
type MachinePlan = metav1.PartialObjectMetadata

var machinePlanKind = kube.Kind[MachinePlan]{Version: "v1", Kind: "PartialObjectMetadata", Resource: "secrets"}

const byMachine = "machine"

// MachinePlans is the cache of machine-plan Secrets.
type MachinePlans struct {
	Cache[MachinePlan]
	// Live reads and patches them on the API server.
	Live kube.Resource[MachinePlan]
}

func (m *MachinePlans) prepare(client *kube.Client) error {
	m.Live = machinePlanKind.In(client, contract.FleetNamespace)
	return m.index(byMachine, func(secret *MachinePlan) string { return secret.Labels[foreign.MachineNameLabel] })
}

// withoutMachinePlanData makes a client ask for only the metadata of the Secrets in fleet-local.
func withoutMachinePlanData(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType, config.AcceptContentTypes = "", ""
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return metadataOnly{next} })
	return config
}

type metadataOnly struct {
	next http.RoundTripper
}

func (m metadataOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	_, name, isSecret := strings.Cut(request.URL.Path, "/api/v1/namespaces/"+contract.FleetNamespace+"/secrets")
	if !isSecret {
		return m.next.RoundTrip(request)
	}
	as := machinePlanKind.Kind
	if name == "" && request.URL.Query().Get("watch") != "true" {
		as += "List"
	}
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json;as="+as+";g=meta.k8s.io;v=v1")
	return m.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport, to close idle connections.
func (m metadataOnly) WrappedRoundTripper() http.RoundTripper { return m.next }

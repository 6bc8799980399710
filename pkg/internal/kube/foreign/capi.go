package foreign

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const capiGroup = "cluster.x-k8s.io"

// CAPI is Cluster API's kinds at one API version.
type CAPI struct {
	Clusters kube.Kind[CAPICluster]
	Machines kube.Kind[Machine]
}

// DiscoverCAPI asks which version of Cluster API is preferred now. That changes in mid-upgrade,
// so do not keep the answer.
func DiscoverCAPI(ctx context.Context, client *kube.Client) (CAPI, error) {
	var group metav1.APIGroup
	body, err := client.REST().Get().AbsPath("/apis", capiGroup).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &group)
	}
	if err != nil {
		return CAPI{}, fmt.Errorf("find the API version of %s: %w", capiGroup, err)
	}
	version := group.PreferredVersion.Version
	return CAPI{
		Clusters: kube.Kind[CAPICluster]{Group: capiGroup, Version: version, Kind: "Cluster", Resource: "clusters"},
		Machines: kube.Kind[Machine]{Group: capiGroup, Version: version, Kind: "Machine", Resource: "machines"},
	}, nil
}

// CAPICluster is Cluster API's Cluster, in the fields that v1beta1 and v1beta2 share.
type CAPICluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Paused bool `json:"paused,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase              string `json:"phase,omitempty"`
		ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	} `json:"status"`
}

// Machine is Cluster API's Machine, in the fields that v1beta1 and v1beta2 share.
type Machine struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Phase string `json:"phase,omitempty"`
		// NodeRef has no name until the node has joined.
		NodeRef struct {
			Name string `json:"name,omitempty"`
		} `json:"nodeRef"`
		Conditions Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

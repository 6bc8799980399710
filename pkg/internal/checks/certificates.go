package checks

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

const (
	apiServerService = "kubernetes"
	apiServerPort    = 6443
	handshakeTimeout = 4 * time.Second
)

// certificateSurvey is what the API servers presented.
type certificateSurvey struct {
	earliest time.Time
	// heard and silent are addresses.
	heard, silent []string
}

func (c *certificateSurvey) add(address string, connection *tls.ConnectionState) {
	c.heard = append(c.heard, address)
	for _, certificate := range connection.PeerCertificates {
		if c.earliest.IsZero() || certificate.NotAfter.Before(c.earliest) {
			c.earliest = certificate.NotAfter
		}
	}
}

var certificates = &input{what: "the API servers' certificates", read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
	addresses, err := apiServerAddresses(ctx, client)
	if err != nil {
		return err
	}
	connections := make([]*tls.ConnectionState, len(addresses))
	var group errgroup.Group
	for i, address := range addresses {
		group.Go(func() error { connections[i] = handshake(ctx, address); return nil })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var survey certificateSurvey
	for i, address := range addresses {
		if connections[i] == nil {
			survey.silent = append(survey.silent, address)
		} else {
			survey.add(address, connections[i])
		}
	}
	// From outside the cluster's network, only the address in the kubeconfig may answer.
	if len(survey.heard) == 0 {
		response, err := rawGet(ctx, client, "/version")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.TLS == nil {
			return fmt.Errorf("no API server answered at %v, and the connection to %s has no TLS", addresses, response.Request.URL.Host)
		}
		survey.add(response.Request.URL.Host, response.TLS)
	}
	s.certificates = survey
	return nil
}}

func apiServerAddresses(ctx context.Context, client *kube.Client) ([]string, error) {
	list, err := kube.EndpointSlices.In(client, metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + apiServerService})
	addresses := sets.New[string]()
	for _, slice := range list {
		port := int32(apiServerPort)
		if len(slice.Ports) > 0 {
			port = ptr.Deref(slice.Ports[0].Port, port)
		}
		for _, endpoint := range slice.Endpoints {
			for _, host := range endpoint.Addresses {
				addresses.Insert(net.JoinHostPort(host, strconv.Itoa(int(port))))
			}
		}
	}
	return sets.List(addresses), err
}

// handshake returns nil if the address does not answer.
func handshake(ctx context.Context, address string) *tls.ConnectionState {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	// Nothing is sent, and the point is to see the certificates even when they are no longer valid.
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil
	}
	defer connection.Close()
	return ptr.To(connection.(*tls.Conn).ConnectionState())
}

// rawGet is for a request whose headers or TLS state matter, which the REST client hides.
func rawGet(ctx context.Context, client *kube.Client, path ...string) (*http.Response, error) {
	restClient, ok := client.REST().(*rest.RESTClient)
	if !ok {
		return nil, errors.New("the client does not speak HTTP")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, restClient.Get().AbsPath(path...).URL().String(), nil)
	if err != nil {
		return nil, err
	}
	return restClient.Client.Do(request)
}

func checkCertificates(s *snapshot) (found Findings) {
	object, survey := kube.Services.Ref(metav1.NamespaceDefault, apiServerService), s.certificates
	// A value that cannot be read gives the usual window here, and is refused by checkOptions.
	days, _ := options.CertificateDays(s.Plan)
	if survey.earliest.Before(s.now.AddDate(0, 0, days)) {
		found = append(found, blocker(object, foreign.RotateCertificates,
			"earliest expiring cert for default/kubernetes ClusterIP is %s, it will expire in %d days. Please rotate RKE2 certificates",
			survey.earliest.UTC(), days).overriddenBy(annotate(options.CertificateWindow.Key, "<fewer days>")))
	}
	if len(survey.silent) > 0 {
		found = append(found, warning(object, "run the check from the cluster's network, or see why those API servers do not answer",
			"could not reach %s, so only the certificates of %s were read", strings.Join(survey.silent, ", "), strings.Join(survey.heard, ", ")))
	}
	return found
}

package project

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const releaseName = "harvester-upgrade-manager"

func TestHelmRelease(t *testing.T) {
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		testenv.Program(t, name)
	}
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), cluster.Config()))
	client := kubernetes.NewForConfigOrDie(cluster.Config())

	tryRelease := func(t *testing.T, verb string, args ...string) (string, error) {
		command := exec.Command(testenv.Program(t, "helm"), append([]string{verb, releaseName, "--namespace=harvester-system"}, args...)...)
		command.Env = append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig(), "KUBECACHEDIR="+t.TempDir())
		output, err := command.CombinedOutput()
		return string(output), err
	}
	release := func(t *testing.T, verb string, args ...string) {
		output, err := tryRelease(t, verb, args...)
		require.NoError(t, err, "%s", output)
	}
	chart := embeddedChart(t)
	release(t, "install", chart)

	t.Run("the certificate survives an upgrade, and is renewed by deleting it", func(t *testing.T) {
		first := trustedCertificate(t, client)
		release(t, "upgrade", chart, "--set=logLevel=debug")
		assert.Equal(t, first, trustedCertificate(t, client))

		require.NoError(t, client.CoreV1().Secrets("harvester-system").Delete(t.Context(), releaseName+"-webhook", metav1.DeleteOptions{}))
		release(t, "upgrade", chart)
		assert.NotEqual(t, first, trustedCertificate(t, client))
	})

	t.Run("the manager may do only what it needs", func(t *testing.T) { testManagerRights(t, client) })

	t.Run("no default role can write a plan", func(t *testing.T) {
		for _, role := range []string{"cluster-admin", "admin", "edit", "view"} {
			_, err := client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: "test-" + role},
				RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role}},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		may := func(t require.TestingT, user, verb, group, resource string) bool {
			return allowed(t, client, user, authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource})
		}
		// Started only now, it sees the chart's roles when it first aggregates. Listing pods reaches
		// admin through view and edit, so it shows that the whole chain is done.
		require.NoError(t, cluster.StartControllerManager())
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for _, user := range []string{"admin", "edit", "view"} {
				assert.True(t, may(t, user, "list", "", "pods"), user)
			}
		}, 5*time.Minute, 100*time.Millisecond)

		const group = "management.harvesterhci.io"
		for _, verb := range []string{"create", "update", "patch", "delete"} {
			for _, resource := range []string{"upgradeplans", "versions"} {
				assert.True(t, may(t, "cluster-admin", verb, group, resource))
				for _, user := range []string{
					"admin", "edit", "view", "anyone",
					"system:serviceaccount:harvester-system:harvester-upgrade-node",
					"system:serviceaccount:cattle-system:harvester-upgrade-host",
				} {
					assert.False(t, may(t, user, verb, group, resource), "%s may %s %s", user, verb, resource)
				}
			}
		}
	})

	const plan = "/apis/management.harvesterhci.io/v1beta1/upgradeplans/running"
	const crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

	// The add-on's Helm job does this to a release that has failed, unless it is told not to.
	t.Run("a running plan and its Jobs' tokens survive uninstalling and installing again", func(t *testing.T) {
		release(t, "upgrade", chart, "--set=webhook.enabled=false")
		read := func() string {
			content, err := client.RESTClient().Get().AbsPath(plan).DoRaw(t.Context())
			require.NoError(t, err)
			return string(content)
		}
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			assert.NoError(collect, controlplane.Apply(t.Context(), cluster.Config(), []byte(`{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan,
  metadata: {name: running, finalizers: [management.harvesterhci.io/held]}, spec: {version: v1.8.0}}`)))
		}, time.Minute, 100*time.Millisecond)
		before := read()
		tokens := map[string]string{}
		for account, namespace := range map[string]string{
			"harvester-upgrade-cluster": "harvester-system", "harvester-upgrade-node": "harvester-system", "harvester-upgrade-host": "cattle-system",
		} {
			token, err := client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
			require.NoError(t, err)
			tokens[account] = token.Status.Token
		}
		release(t, "uninstall")
		for _, resource := range []string{"upgradeplans", "versions"} {
			crd, err := client.RESTClient().Get().AbsPath(crds, resource+".management.harvesterhci.io").DoRaw(t.Context())
			require.NoError(t, err)
			require.NotContains(t, string(crd), "deletionTimestamp", resource)
		}
		release(t, "install", chart)
		assert.Equal(t, before, read())
		for account, token := range tokens {
			review, err := client.AuthenticationV1().TokenReviews().Create(t.Context(),
				&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
			require.NoError(t, err)
			assert.True(t, review.Status.Authenticated, "%s: %s", account, review.Status.Error)
		}
	})

	// Uninstalling a chart that did not keep its CRDs leaves this behind.
	t.Run("a CRD that a plan keeps from going is not adopted", func(t *testing.T) {
		release(t, "uninstall")
		api, crd := client.RESTClient(), crds+"/upgradeplans.management.harvesterhci.io"
		require.NoError(t, api.Delete().AbsPath(crd).Do(t.Context()).Error())
		refusal, err := tryRelease(t, "install", chart)
		require.Error(t, err, refusal)

		advice := regexp.MustCompile(`kubectl patch (\S+) NAME --type merge -p '(.*?)'`).FindStringSubmatch(refusal)
		require.NotNil(t, advice, refusal)
		output, err := exec.Command(testenv.Program(t, "kubectl"), "--kubeconfig="+cluster.Kubeconfig(), "--cache-dir="+t.TempDir(),
			"patch", advice[1], "running", "--type=merge", "-p", advice[2]).CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Eventually(t, func() bool {
			return apierrors.IsNotFound(api.Get().AbsPath(crd).Do(t.Context()).Error())
		}, 2*time.Minute, 100*time.Millisecond)

		release(t, "install", chart)
		assert.NoError(t, api.Get().AbsPath(crd).Do(t.Context()).Error())
	})

	t.Run("uninstalling leaves no webhook and no binding", func(t *testing.T) {
		release(t, "uninstall")
		ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + releaseName}
		webhooks, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(t.Context(), ours)
		require.NoError(t, err)
		assert.Empty(t, webhooks.Items)
		bindings, err := client.RbacV1().ClusterRoleBindings().List(t.Context(), ours)
		require.NoError(t, err)
		assert.Empty(t, bindings.Items)
	})
}

// trustedCertificate gives the webhook's certificate, once it has checked that the API server would accept it.
func trustedCertificate(t *testing.T, client kubernetes.Interface) string {
	secret, err := client.CoreV1().Secrets("harvester-system").Get(t.Context(), releaseName+"-webhook", metav1.GetOptions{})
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	require.NoError(t, err)
	configuration, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), releaseName, metav1.GetOptions{})
	require.NoError(t, err)
	require.NotEmpty(t, configuration.Webhooks)
	for _, webhook := range configuration.Webhooks {
		roots, service := x509.NewCertPool(), webhook.ClientConfig.Service
		require.True(t, roots.AppendCertsFromPEM(webhook.ClientConfig.CABundle))
		_, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: service.Name + "." + service.Namespace + ".svc"})
		require.NoError(t, err, webhook.Name)
	}
	return string(secret.Data["tls.crt"])
}

func allowed(t require.TestingT, client kubernetes.Interface, user string, request authorizationv1.ResourceAttributes) bool {
	review, err := client.AuthorizationV1().SubjectAccessReviews().Create(context.Background(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: []string{"system:authenticated"}, ResourceAttributes: &request},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return review.Status.Allowed
}

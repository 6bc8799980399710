package front

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const serviceAccountPrefix = "system:serviceaccount:"

// objectPath yields the namespace, resource and name of an object.
var objectPath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/([^/]+)/)?([^/]+)/([^/]+)$`)

type userKey struct{}

func callerOf(r *http.Request) authenticationv1.UserInfo {
	caller, _ := r.Context().Value(userKey{}).(authenticationv1.UserInfo)
	return caller
}

func userOf(r *http.Request) string { return callerOf(r).Username }

// PodOf names the pod whose token a request bears. The name is empty for any other caller.
func PodOf(r *http.Request) (namespace, name string) {
	namespace, _, _ = strings.Cut(strings.TrimPrefix(userOf(r), serviceAccountPrefix), ":")
	return namespace, strings.Join(callerOf(r).Extra["authentication.kubernetes.io/pod-name"], "")
}

// Writes counts a user's requests to change something, whatever came of them. Leases and dry runs do not count.
func (f *Front) Writes(user string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.writes[user]
}

// Refusals lists, once each, what RBAC has refused to ServiceAccounts.
func (f *Front) Refusals() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.refusals)
}

func isWrite(r *http.Request) bool {
	return slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, r.Method)
}

func (f *Front) accounted(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(context.WithValue(r.Context(), userKey{}, f.identify(r)))
		user := userOf(r)
		f.mu.Lock()
		if isWrite(r) && !r.URL.Query().Has("dryRun") && !strings.HasPrefix(r.URL.Path, "/apis/coordination.k8s.io/") {
			f.writes[user]++
		}
		interceptor := f.interceptor
		f.mu.Unlock()
		if match := objectPath.FindStringSubmatch(r.URL.Path); match != nil && r.Method == http.MethodDelete {
			f.opts.Witness.DeleteRequested(match[2], match[1], match[3], user)
		}
		if isWrite(r) && !r.URL.Query().Has("dryRun") {
			f.opts.Witness.Writing(witnessed(r), r)
		}
		if f.opts.OnAnswered != nil {
			_, pod := PodOf(r)
			request := Request{User: user, Pod: pod, Method: r.Method, URL: *r.URL, Began: time.Now()}
			defer func() { f.opts.OnAnswered(request) }()
		}
		interceptor.before(next).ServeHTTP(w, r)
	})
}

// identify names the owner of a request's token, or nobody. It decides nothing: the API server does.
func (f *Front) identify(r *http.Request) (nobody authenticationv1.UserInfo) {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return nobody
	}
	if user, known := f.users.Load(token); known {
		return user.(authenticationv1.UserInfo)
	}
	review, err := f.admin.AuthenticationV1().TokenReviews().Create(r.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !review.Status.Authenticated {
		return nobody
	}
	f.users.Store(token, review.Status.User)
	return review.Status.User
}

// noteRefusal looks for RBAC among the causes of a 403, which include webhooks and namespaces that are going away.
func (f *Front) noteRefusal(response *http.Response) error {
	if response.StatusCode != http.StatusForbidden {
		return nil
	}
	body, err := rereadable(response)
	var status metav1.Status
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &status); err == nil {
		f.refused(userOf(response.Request), status.Message)
	}
	return err
}

func (f *Front) refused(user, message string) {
	start := strings.Index(message, fmt.Sprintf("User %q cannot ", user))
	if start < 0 || !strings.HasPrefix(user, serviceAccountPrefix) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.refusals, message[start:]) {
		f.refusals = append(f.refusals, message[start:])
	}
}

// authorised lets through the requests that the API server would allow to their caller.
func (f *Front) authorised(group, resource, subresource string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		attributes := authorizationv1.ResourceAttributes{
			Group: group, Resource: resource, Subresource: subresource, Namespace: r.PathValue("namespace"), Name: r.PathValue("name"),
			Verb: map[string]string{
				http.MethodGet: "get", http.MethodHead: "get", http.MethodPost: "create",
				http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
			}[r.Method],
		}
		if attributes.Verb == "get" && attributes.Name == "" {
			attributes.Verb = "list"
		}
		if err := f.authorise(r, attributes); err != nil {
			WriteError(w, err)
			return
		}
		next(w, r)
	}
}

func (f *Front) authorise(r *http.Request, attributes authorizationv1.ResourceAttributes) error {
	caller, err := kubernetes.NewForConfigAndClient(&rest.Config{Host: f.opts.APIServer.Host}, &http.Client{
		Transport: roundTripper(func(review *http.Request) (*http.Response, error) {
			review = review.Clone(review.Context())
			for name, values := range r.Header {
				if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") {
					review.Header[name] = values
				}
			}
			return f.upstream.RoundTrip(review)
		}),
	})
	if err != nil {
		return err
	}
	review, err := caller.AuthorizationV1().SelfSubjectAccessReviews().Create(r.Context(),
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}, metav1.CreateOptions{})
	if err != nil || review.Status.Allowed {
		return err
	}
	resource := strings.TrimSuffix(attributes.Resource+"/"+attributes.Subresource, "/")
	refusal := fmt.Errorf("User %q cannot %s resource %q in API group %q", userOf(r), attributes.Verb, resource, attributes.Group) //nolint:staticcheck // The API server's own words.
	f.refused(userOf(r), refusal.Error())
	return apierrors.NewForbidden(schema.GroupResource{Group: attributes.Group, Resource: attributes.Resource}, attributes.Name, refusal)
}

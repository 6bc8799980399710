package webhook

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// The rules are tested in the sandbox. These are the answers when the cluster cannot be read.
func TestAnswersWhileTheAPIServerHangs(t *testing.T) {
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer hanging.Close()
	validator, err := NewValidator(&rest.Config{Host: hanging.URL}, Options{})
	require.NoError(t, err)
	post := func(body string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		validator.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/any?timeout=200ms", strings.NewReader(body)))
		return reply
	}

	const plans = `"resource":{"group":"management.harvesterhci.io","resource":"upgradeplans"}`
	for name, c := range map[string]struct {
		request, warning string
		refusal          metav1.StatusReason
	}{
		"a new plan is left to Initialize": {request: plans + `,"operation":"CREATE","object":{"spec":{"version":"v1"}}`, warning: "[nodes] the check could not run"},
		"a guard fails open":               {request: `"resource":{"resource":"nodes"},"operation":"CREATE","object":{}`, warning: "could not check"},
		"a kind with no rule is admitted":  {request: `"resource":{"resource":"pods"},"operation":"DELETE"`},
		"a deletion that may do harm waits": {request: plans + `,"operation":"DELETE","oldObject":{"status":{"currentPhase":"NodeUpgraded"}}`,
			refusal: metav1.StatusReasonServiceUnavailable},
		"a plan that is no plan": {request: plans + `,"operation":"CREATE","object":{"spec":[]}`, refusal: metav1.StatusReasonBadRequest},
	} {
		t.Run(name, func(t *testing.T) {
			var review admissionv1.AdmissionReview
			require.NoError(t, json.Unmarshal(post(fmt.Sprintf(`{"request":{"uid":"1",%s}}`, c.request)).Body.Bytes(), &review))
			response := review.Response
			assert.EqualValues(t, "1", response.UID)
			assert.Contains(t, strings.Join(response.Warnings, "\n"), c.warning)
			require.Equal(t, c.refusal == "", response.Allowed)
			if !response.Allowed {
				assert.Equal(t, c.refusal, response.Result.Reason)
			}
		})
	}
	for _, body := range []string{"", "{}", "<html>"} {
		assert.Equal(t, http.StatusBadRequest, post(body).Code)
	}
}

// Package helmrelease reads Helm's releases from the Secrets in which Helm keeps them.
package helmrelease

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Deployed is the status of the revision that is in force.
const Deployed = "deployed"

// Selector is the label selector for the Secrets of a release.
func Selector(name string) string { return "owner=helm,name=" + name }

// Revision is one install, upgrade or rollback of a release.
type Revision struct {
	Number int
	Status string
	Secret *corev1.Secret
}

// Pending reports whether an operation is under way, or was when its process died.
func (r *Revision) Pending() bool { return strings.HasPrefix(r.Status, "pending-") }

// History is a release's revisions, oldest first.
type History []*Revision

// Read returns a release's history, which is empty if there is no such release.
func Read(ctx context.Context, client *kube.Client, namespace, name string) (History, error) {
	secrets, err := kube.Secrets.In(client, namespace).List(ctx, metav1.ListOptions{LabelSelector: Selector(name)})
	if err != nil {
		return nil, fmt.Errorf("read Helm release %s/%s: %w", namespace, name, err)
	}
	var history History
	for _, secret := range secrets {
		if number, err := strconv.Atoi(secret.Labels["version"]); err == nil {
			history = append(history, &Revision{Number: number, Status: secret.Labels["status"], Secret: secret})
		}
	}
	slices.SortFunc(history, func(a, b *Revision) int { return cmp.Compare(a.Number, b.Number) })
	return history, nil
}

// Last returns the newest revision, or nil.
func (h History) Last() *Revision {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

// LastDeployed returns the newest revision that was deployed with success, or nil.
func (h History) LastDeployed() *Revision {
	for _, status := range []string{Deployed, "superseded"} {
		for _, revision := range slices.Backward(h) {
			if revision.Status == status {
				return revision
			}
		}
	}
	return nil
}

// Content is what a revision deploys. Its values may hold passwords: never log them.
type Content struct {
	Info struct {
		LastDeployed string `json:"last_deployed"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name       string `json:"name"`
			Version    string `json:"version"`
			AppVersion string `json:"appVersion"`
		} `json:"metadata"`
		// Values are the chart's defaults.
		Values map[string]any `json:"values"`
	} `json:"chart"`
	// Config has the values that the user supplied.
	Config map[string]any `json:"config"`
	// ApplyMethod is "ssa" if Helm 4 had the API server apply the objects.
	ApplyMethod string `json:"apply_method"`
}

// Content unpacks the revision. Numbers in values are json.Number, so that none loses digits.
func (r *Revision) Content() (*Content, error) {
	content, err := decode(r.Secret.Data["release"])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s does not hold a Helm release: %w", r.Secret.Namespace, r.Secret.Name, err)
	}
	return content, nil
}

// Began is when the revision's operation started.
func (r *Revision) Began() time.Time {
	if content, err := r.Content(); err == nil {
		if began, err := time.Parse(time.RFC3339Nano, content.Info.LastDeployed); err == nil {
			return began
		}
	}
	return r.Secret.CreationTimestamp.Time
}

func decode(stored []byte) (*Content, error) {
	packed, err := base64.StdEncoding.DecodeString(string(stored))
	if err != nil {
		return nil, err
	}
	var document io.Reader = bytes.NewReader(packed)
	if bytes.HasPrefix(packed, []byte{0x1f, 0x8b}) {
		if document, err = gzip.NewReader(document); err != nil {
			return nil, err
		}
	}
	decoder := json.NewDecoder(document)
	decoder.UseNumber()
	content := &Content{}
	return content, decoder.Decode(content)
}

// Package helmrelease reads and writes release Secrets in Helm's encoding, for
// the charts that Rancher and Fleet install. The real Helm can list and roll them back.
package helmrelease

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// The states of a revision.
const (
	Deployed       = "deployed"
	PendingUpgrade = "pending-upgrade"
	superseded     = "superseded"
)

const secretType corev1.SecretType = "helm.sh/release.v1"

// Release is one revision.
type Release struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"version"`
	Info      struct {
		FirstDeployed time.Time `json:"first_deployed"`
		LastDeployed  time.Time `json:"last_deployed"`
		Status        string    `json:"status"`
	} `json:"info"`
	Chart Chart `json:"chart"`
	// Config holds the user's values.
	Config json.RawMessage `json:"config,omitempty"`
}

// Chart is a chart without templates.
type Chart struct {
	Metadata ChartMetadata `json:"metadata"`
	// Values holds the defaults.
	Values json.RawMessage `json:"values,omitempty"`
}

// ChartMetadata is the content of Chart.yaml.
type ChartMetadata struct {
	APIVersion string `json:"apiVersion"`
	Name       string `json:"name"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion"`
}

// NewChart returns a chart without values.
func NewChart(name, version, appVersion string) Chart {
	return Chart{Metadata: ChartMetadata{APIVersion: "v2", Name: name, Version: version, AppVersion: appVersion}}
}

// Storage holds the releases of all namespaces.
type Storage struct {
	secrets *standin.Store[corev1.Secret]
}

// Watch returns the storage, and has changes to it wake the loop.
func Watch(loop *standin.Loop) Storage {
	return Storage{standin.WatchSome(loop, standin.Secrets, func(secret *corev1.Secret) bool { return secret.Type == secretType })}
}

// History returns the revisions of a release, oldest first.
func (s Storage) History(namespace, name string) ([]Release, error) {
	var history []Release
	for _, secret := range s.secrets.Select(func(secret *corev1.Secret) bool {
		return secret.Type == secretType && secret.Namespace == namespace && secret.Labels["name"] == name
	}) {
		release, err := decode(secret.Data["release"])
		if err != nil {
			return nil, fmt.Errorf("decode Secret %s/%s: %w", namespace, secret.Name, err)
		}
		history = append(history, release)
	}
	slices.SortFunc(history, func(a, b Release) int { return cmp.Compare(a.Revision, b.Revision) })
	return history, nil
}

// Next returns the pending revision that follows the history. It is not stored yet.
func Next(history []Release, namespace string, chart Chart) Release {
	release := Release{Name: chart.Metadata.Name, Namespace: namespace, Revision: 1, Chart: chart}
	release.Info.Status, release.Info.FirstDeployed, release.Info.LastDeployed = PendingUpgrade, time.Now(), time.Now()
	if len(history) > 0 {
		release.Revision, release.Info.FirstDeployed = history[len(history)-1].Revision+1, history[0].Info.FirstDeployed
	}
	return release
}

// Finish stores a revision as deployed, in place of the one that was.
func (s Storage) Finish(ctx context.Context, history []Release, release Release) error {
	for _, earlier := range history {
		if earlier.Info.Status == Deployed {
			earlier.Info.Status = superseded
			if err := s.Save(ctx, earlier); err != nil {
				return err
			}
		}
	}
	release.Info.Status = Deployed
	return s.Save(ctx, release)
}

// Save stores a revision as it is.
func (s Storage) Save(ctx context.Context, release Release) error {
	content, err := encode(release)
	if err != nil {
		return err
	}
	fill := func(secret *corev1.Secret) {
		secret.Labels = map[string]string{"owner": "helm", "name": release.Name, "status": release.Info.Status, "version": strconv.Itoa(release.Revision)}
		secret.Data = map[string][]byte{"release": content}
	}
	secret := &corev1.Secret{ObjectMeta: standin.Named(release.Namespace, fmt.Sprintf("sh.helm.release.v1.%s.v%d", release.Name, release.Revision)), Type: secretType}
	fill(secret)
	if secret, err = s.secrets.Ensure(ctx, secret); err != nil {
		return err
	}
	_, err = s.secrets.Update(ctx, secret, fill)
	return err
}

func encode(release Release) ([]byte, error) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	err := errors.Join(json.NewEncoder(writer).Encode(release), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, compressed.Bytes()), err
}

func decode(content []byte) (Release, error) {
	var release Release
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(content)))
	if err == nil {
		err = json.NewDecoder(reader).Decode(&release)
	}
	return release, err
}

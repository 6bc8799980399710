package cli

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// manifest is an object without what the API server adds to it.
type manifest[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec Spec `json:"spec"`
}

// printManifests writes a plan after its Version, for kubectl apply. A Version that is given is a new one.
func (s session) printManifests(ctx context.Context, plan *v1beta1.UpgradePlan, version *v1beta1.Version) error {
	first, err := s.versionManifest(ctx, plan, version)
	if err != nil {
		return err
	}
	own := manifest[v1beta1.UpgradePlanSpec]{TypeMeta: plan.TypeMeta, Spec: plan.Spec}
	own.Metadata.Name, own.Metadata.Annotations = plan.Name, plan.Annotations
	text, err := toYAML(own)
	if err != nil {
		return err
	}
	if first != nil {
		text = append(append(first, "---\n"...), text...)
	}
	// A URL without its signature would not download. All that comes from the cluster is scrubbed already.
	_, err = unscrubbed(s.OutOrStdout()).Write(text)
	return err
}

func (s session) versionManifest(ctx context.Context, plan *v1beta1.UpgradePlan, version *v1beta1.Version) ([]byte, error) {
	if version != nil {
		if options.Scrub(version.Spec.ISOURL) != version.Spec.ISOURL {
			s.say("The Version has the whole URL, with any password or signature in it. Keep the file secret.")
		}
		created := manifest[v1beta1.VersionSpec]{TypeMeta: version.TypeMeta, Spec: version.Spec}
		created.Metadata.Name = version.Name
		return yaml.Marshal(created)
	}
	name, found, err := options.FindVersion(ctx, s.client, plan.Spec.Version)
	if found == nil {
		return nil, err
	}
	if options.Scrub(found.ISOURL) != found.ISOURL {
		s.say("Version %s is left out, because its URL may hold a password or a signature.", name)
		return nil, nil
	}
	// The two kinds differ in their specs, and all of either is kept.
	type anyVersion = manifest[map[string]any]
	stored, err := kube.Kind[anyVersion](foreign.Versions).In(s.client, contract.HarvesterNamespace).Find(ctx, name)
	if stored == nil && err == nil {
		stored, err = kube.Kind[anyVersion](kube.ClusterVersions).In(s.client, "").Get(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("read Version %s: %w", name, err)
	}
	stored.Metadata.Annotations = nil
	return toYAML(stored)
}

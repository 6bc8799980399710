package upgrade

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestAComplaintEndsTheRolloutOnlyIfItOutlastsThePlannersPass(t *testing.T) {
	p := &Pass{Scratch: &Scratch{}, Record: &record.Record{Generation: ptr.To(1), Release: &v1beta1.ReleaseMetadata{Kubernetes: "v1.35.2"}}}
	cluster, plane := &foreign.ProvisioningCluster{}, &foreign.ControlPlane{}
	cluster.Spec.RKEConfig = &foreign.RKEConfig{ProvisionGeneration: 1}
	plane.Spec = foreign.ControlPlaneSpec{KubernetesVersion: "v1.35.2", ProvisionGeneration: 1}
	plane.Status.Conditions = foreign.Conditions{{Type: "Ready", Status: "Unknown", Message: "non-ready worker machine(s) m-1"}}
	assert.False(t, p.rolloutApplied(cluster, plane))

	for _, asked := range p.diagnoses {
		asked.began = asked.began.Add(-time.Minute)
	}
	assert.True(t, p.rolloutApplied(cluster, plane))

	plane.Generation, plane.Status.ObservedGeneration = 2, 2
	assert.False(t, p.rolloutApplied(cluster, plane), "it may be from before this change")
}

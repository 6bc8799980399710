package sandbox

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"text/template"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours"
)

const (
	harvesterUser    = "system:serviceaccount:" + managerNamespace + ":harvester"
	harvesterWebhook = "harvester-webhook"
)

var (
	//go:embed harvester.yaml.tmpl
	harvesterTemplates string
	harvesterChart     = template.Must(template.New("harvester").Parse(harvesterTemplates))

	builtInUpgrades   = versions.GroupVersion().WithResource("upgrades")
	harvesterSettings = versions.GroupVersion().WithResource("settings")
	definitions       = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// harvesterValues fill in harvester.yaml.tmpl.
type harvesterValues struct {
	Image, CAPIWindow string
	Stock             bool
	Certificate, Key  string
}

func (s *Sandbox) applyHarvester(ctx context.Context, part string, values harvesterValues) error {
	values.CAPIWindow = s.opts.Scenario.Manager.CAPIWindow.Duration.String()
	var documents bytes.Buffer
	if err := harvesterChart.ExecuteTemplate(&documents, part, values); err != nil {
		return err
	}
	return controlplane.Apply(ctx, s.plane.Config(), documents.Bytes())
}

// installHarvester takes the chart's place with a Harvester that embeds the manager. Of the chart
// it installs the CRDs and nothing else.
func (s *Sandbox) installHarvester(ctx context.Context) error {
	files, err := fs.Glob(deploy.Charts, "charts/"+chartName+"/templates/"+plans.Group+"_*.yaml")
	if err != nil {
		return err
	}
	for _, file := range files {
		content, err := deploy.Charts.ReadFile(file)
		if err != nil {
			return err
		}
		if err := controlplane.Apply(ctx, s.plane.Config(), content); err != nil {
			return err
		}
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey(harvesterWebhook+"."+managerNamespace+".svc", nil, nil)
	if err != nil {
		return err
	}
	return s.applyHarvester(ctx, "harvester", harvesterValues{
		Image:       kubelet.HarvesterRepository + ":" + s.opts.Scenario.From,
		Certificate: base64.StdEncoding.EncodeToString(certificate), Key: base64.StdEncoding.EncodeToString(key),
	})
}

// playHarvester plays an embedding Harvester from the outside: its logs, and its replacement.
func (s *Sandbox) playHarvester(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	// Through the front, which tells the judge that the deletion of a log's chart is not the upgrade's.
	group.Go(func() error { return neighbours.RunUpgradeLogs(ctx, s.Config()) })
	group.Go(func() error { return s.deployTarget(ctx) })
	return group.Wait()
}

// deployTarget does what Harvester's charts do to an embedded manager, when Fleet deploys them.
func (s *Sandbox) deployTarget(ctx context.Context) error {
	target := s.opts.Scenario.Release
	if wait.PollUntilContextCancel(ctx, 2*pollPeriod, false, func(ctx context.Context) (bool, error) {
		setting, err := s.dynamic.Resource(harvesterSettings).Get(ctx, "server-version", metav1.GetOptions{})
		return err == nil && setting.Object["value"] == target.Harvester && target.Harvester != s.opts.Scenario.From, nil
	}) != nil {
		return nil
	}
	values := harvesterValues{Image: kubelet.HarvesterRepository + ":" + target.Harvester, Stock: !target.EmbedsManager()}
	var mirror *unstructured.Unstructured
	// An error means that the API server is restarting.
	_ = wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
		var err error
		if values.Stock {
			mirror, err = s.becomeStock(ctx)
		}
		return err == nil && s.applyHarvester(ctx, "deployment", values) == nil, nil
	})
	if mirror != nil {
		return fmt.Errorf("a stock Harvester has found Upgrade %s, and would act on it beside the plan", mirror.GetName())
	}
	return nil
}

// becomeStock removes what only a patched Harvester has. It gives an Upgrade that mirrors a plan, if one is left.
func (s *Sandbox) becomeStock(ctx context.Context) (*unstructured.Unstructured, error) {
	everything := metav1.ListOptions{}
	crds, err := s.dynamic.Resource(definitions).List(ctx, everything)
	if err != nil {
		return nil, err
	}
	for _, crd := range crds.Items {
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		if group == plans.Group && crd.GetAnnotations()["helm.sh/resource-policy"] != "keep" {
			if err := s.dynamic.Resource(definitions).Delete(ctx, crd.GetName(), metav1.DeleteOptions{}); err != nil {
				return nil, err
			}
		}
	}
	webhooks := s.client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	if err := webhooks.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=harvester-validator"}); err != nil {
		return nil, err
	}
	upgrades, err := s.dynamic.Resource(builtInUpgrades).List(ctx, everything)
	if err != nil {
		return nil, err
	}
	for _, upgrade := range upgrades.Items {
		if upgrade.GetAnnotations()[plans.Group+"/upgrade-plan"] != "" {
			return &upgrade, nil
		}
	}
	return nil, nil
}

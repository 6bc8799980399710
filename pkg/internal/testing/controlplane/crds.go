package controlplane

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

var namespaces = []string{
	"cattle-fleet-local-system", "cattle-fleet-system", "cattle-logging-system", "cattle-monitoring-system",
	"cattle-system", "fleet-local", "harvester-public", "harvester-system", "longhorn-system",
}

// foreignKind is what sets one minimal CRD apart. They all accept any field.
type foreignKind struct {
	name          string
	shortName     string
	clusterScoped bool
	// inlineStatus marks a kind with no status subresource.
	inlineStatus bool
	// statusField is a string that clients look for in the schema of the status.
	statusField string
}

var foreignGroups = []struct {
	name string
	// The last version is the stored one.
	versions []string
	kinds    []foreignKind
}{
	{"harvesterhci.io", []string{"v1beta1"}, []foreignKind{
		{name: "Addon"},
		{name: "ScheduleVMBackup", shortName: "svmbackup", inlineStatus: true},
		{name: "Setting", clusterScoped: true, inlineStatus: true},
		{name: "Upgrade", inlineStatus: true},
		{name: "UpgradeLog", inlineStatus: true},
		{name: "Version", inlineStatus: true},
		{name: "VirtualMachineBackup", shortName: "vmbackup", inlineStatus: true},
		{name: "VirtualMachineImage", shortName: "vmimage", inlineStatus: true},
	}},
	{"upgrade.cattle.io", []string{"v1"}, []foreignKind{{name: "Plan"}}},
	{"provisioning.cattle.io", []string{"v1"}, []foreignKind{{name: "Cluster"}}},
	{"rke.cattle.io", []string{"v1"}, []foreignKind{{name: "RKEControlPlane", shortName: "rcp"}}},
	{"management.cattle.io", []string{"v3"}, []foreignKind{
		{name: "Cluster", clusterScoped: true, inlineStatus: true},
		{name: "ManagedChart"},
		{name: "Setting", clusterScoped: true, inlineStatus: true},
	}},
	{"catalog.cattle.io", []string{"v1"}, []foreignKind{{name: "ClusterRepo", clusterScoped: true}}},
	{"fleet.cattle.io", []string{"v1alpha1"}, []foreignKind{{name: "Bundle"}, {name: "Cluster", statusField: "agentTLSMode"}}},
	{"cluster.x-k8s.io", []string{"v1beta1", "v1beta2"}, []foreignKind{{name: "Cluster", shortName: "cl"}, {name: "Machine", shortName: "ma"}}},
	{"helm.cattle.io", []string{"v1"}, []foreignKind{{name: "HelmChartConfig", inlineStatus: true}}},
	{"longhorn.io", []string{"v1beta2"}, []foreignKind{
		{name: "BackingImage", shortName: "lhbi"},
		{name: "BackingImageManager", shortName: "lhbim"},
		{name: "Engine", shortName: "lhe"},
		{name: "EngineImage", shortName: "lhei"},
		{name: "InstanceManager", shortName: "lhim"},
		{name: "Node", shortName: "lhn"},
		{name: "Replica", shortName: "lhr"},
		{name: "Setting", shortName: "lhs"},
		{name: "Volume", shortName: "lhv"},
	}},
	{"kubevirt.io", []string{"v1"}, []foreignKind{
		{name: "KubeVirt", shortName: "kv"},
		{name: "VirtualMachine", shortName: "vm"},
		{name: "VirtualMachineInstance", shortName: "vmi", inlineStatus: true},
		{name: "VirtualMachineInstanceMigration", shortName: "vmim"},
	}},
	{"cdi.kubevirt.io", []string{"v1beta1"}, []foreignKind{{name: "DataVolume", shortName: "dv"}}},
	{"whereabouts.cni.cncf.io", []string{"v1alpha1"}, []foreignKind{{name: "IPPool", inlineStatus: true}}},
}

// InstallNeighbourCRDs installs a minimal CRD for every foreign kind that an
// upgrade meets, and creates the namespaces of a Harvester cluster. The CRDs
// found below the folder that $UPSTREAM_CRDS names replace the minimal ones.
func InstallNeighbourCRDs(ctx context.Context, config *rest.Config) error {
	crds := map[string]*unstructured.Unstructured{}
	for _, group := range foreignGroups {
		for _, kind := range group.kinds {
			crd := kind.crd(group.name, group.versions)
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
			if err != nil {
				return err
			}
			delete(content, "status")
			crds[crd.Name] = &unstructured.Unstructured{Object: content}
		}
	}
	if dir := os.Getenv("UPSTREAM_CRDS"); dir != "" {
		upstream, err := readCRDs(dir)
		if err != nil {
			return fmt.Errorf("read UPSTREAM_CRDS: %w", err)
		}
		maps.Copy(crds, upstream)
	}
	objects := slices.Collect(maps.Values(crds))
	for _, name := range namespaces {
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
		namespace.SetName(name)
		objects = append(objects, namespace)
	}
	return applyObjects(ctx, config, objects)
}

func (k foreignKind) crd(group string, versions []string) *apiextensionsv1.CustomResourceDefinition {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: k.name})
	crd := &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: crdKind},
		ObjectMeta: metav1.ObjectMeta{Name: plural.Resource + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: k.name, Plural: plural.Resource, ShortNames: strings.Fields(k.shortName)},
		},
	}
	if k.clusterScoped {
		crd.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	root := openObject()
	if k.statusField != "" {
		status := openObject()
		status.Properties[k.statusField] = apiextensionsv1.JSONSchemaProps{Type: "string"}
		root.Properties["status"] = status
	}
	for i, name := range versions {
		version := apiextensionsv1.CustomResourceDefinitionVersion{
			Name:    name,
			Served:  true,
			Storage: i == len(versions)-1,
			Schema:  &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &root},
		}
		if !k.inlineStatus {
			version.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
		}
		crd.Spec.Versions = append(crd.Spec.Versions, version)
	}
	return crd
}

func openObject() apiextensionsv1.JSONSchemaProps {
	return apiextensionsv1.JSONSchemaProps{
		Type:                   "object",
		XPreserveUnknownFields: ptr.To(true),
		Properties:             map[string]apiextensionsv1.JSONSchemaProps{},
	}
}

// readCRDs returns the CRDs in the YAML files below dir, by name.
func readCRDs(dir string) (map[string]*unstructured.Unstructured, error) {
	crds := map[string]*unstructured.Unstructured{}
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if extension := filepath.Ext(path); err != nil || extension != ".yaml" && extension != ".yml" {
			return err
		}
		content, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		objects, err := decode(content)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		for _, object := range objects {
			if object.GetKind() == crdKind {
				crds[object.GetName()] = object
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if len(crds) == 0 {
		return nil, fmt.Errorf("%s holds no CRD", dir)
	}
	return crds, nil
}

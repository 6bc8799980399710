package longhorn

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// Seed creates the storage nodes, and the volumes with their claims.
func Seed(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	return errors.Join(
		standin.Each(s.StorageNodes(), func(name string) error {
			_, err := standin.Client[storageNode](cluster, nodeKind).Create(ctx, newStorageNode(name))
			return err
		}),
		standin.Each(s.VMs, func(vm scenario.VM) error {
			return seedVolume(ctx, cluster, s, newClaim(vm.Namespace, vm.Claim(), vm.Volume()), vm.Replicas)
		}),
		standin.Each(s.Volumes, func(v scenario.Volume) error {
			claim := newClaim(corev1.NamespaceDefault, v.Name, v.Name)
			if err := seedVolume(ctx, cluster, s, claim, v.Replicas); err != nil || !v.Attached {
				return err
			}
			user := standin.Deployment(claim.Namespace, claim.Name, "example/database:1")
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			user.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
			_, err := standin.Client[appsv1.Deployment](cluster, standin.Deployments).Create(ctx, user)
			return err
		}),
	)
}

// SeedStaleEngines gives the scenario's nodes an engine that never goes. Their instance managers must exist.
func SeedStaleEngines(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	image, err := standin.Client[standin.Setting](cluster, standin.LonghornSettings).Fetch(ctx, standin.LonghornSystem, ImageSetting)
	if err != nil {
		return err
	}
	managers := standin.Client[instanceManager](cluster, managerKind)
	return standin.Each(s.Longhorn.StaleEngine, func(node string) error {
		if !slices.Contains(s.StorageNodes(), node) {
			return nil
		}
		manager, err := managers.Fetch(ctx, standin.LonghornSystem, managerName(node, image.Value, "v1"))
		if err != nil {
			return err
		}
		_, err = managers.UpdateStatus(ctx, manager, func(manager *instanceManager) {
			if manager.Status.InstanceEngines == nil {
				manager.Status.InstanceEngines = map[string]instance{}
			}
			manager.Status.InstanceEngines[staleEngine] = runningInstance(staleEngine)
		})
		return err
	})
}

func newClaim(namespace, name, volumeName string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: standin.Named(namespace, name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			VolumeMode:       ptr.To(corev1.PersistentVolumeBlock),
			StorageClassName: ptr.To("harvester-longhorn"),
			VolumeName:       volumeName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
		},
	}
}

func seedVolume(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario, claim *corev1.PersistentVolumeClaim, replicas int) error {
	v := &volume{ObjectMeta: standin.Named(standin.LonghornSystem, claim.Spec.VolumeName)}
	v.Labels = map[string]string{volumeLabel: v.Name}
	v.Spec.NumberOfReplicas, v.Spec.DataEngine = replicas, "v1"
	if slices.Contains(s.Longhorn.V2Volumes, v.Name) {
		v.Spec.DataEngine = "v2"
	}
	if _, err := standin.Client[volume](cluster, volumeKind).Create(ctx, v); err != nil {
		return err
	}
	if _, err := standin.Client[corev1.PersistentVolumeClaim](cluster, standin.Claims).Create(ctx, claim); err != nil {
		return err
	}
	return cluster.Provision(ctx, claim.Namespace, claim.Name, v.Name)
}

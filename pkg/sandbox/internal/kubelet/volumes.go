package kubelet

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// mount ties a path in a container to a local one.
type mount struct {
	path, local string
	readOnly    bool
}

// mountTable is ordered so that a nested mount comes before the one around it.
type mountTable []mount

func (c *container) mountVolumes() (mountTable, error) {
	var table mountTable
	for _, wanted := range c.spec.VolumeMounts {
		if wanted.MountPath == tokenMountPath {
			continue
		}
		// The API server has checked that the volume exists.
		volumes := c.w.pod.Spec.Volumes
		volume := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == wanted.Name })]
		local, err := c.w.setUpVolume(volume)
		if err != nil {
			return nil, fmt.Errorf("MountVolume.SetUp failed for volume %q: %w", volume.Name, err)
		}
		table = append(table, mount{path: path.Clean(wanted.MountPath), local: filepath.Join(local, wanted.SubPath), readOnly: wanted.ReadOnly})
	}
	slices.SortFunc(table, func(a, b mount) int { return len(b.path) - len(a.path) })
	return table, nil
}

func (w *podWorker) setUpVolume(volume corev1.Volume) (local string, err error) {
	local = filepath.Join(w.dir, "volumes", volume.Name)
	switch {
	case volume.EmptyDir != nil:
		return local, os.MkdirAll(local, 0o700)
	case volume.Secret != nil:
		return local, w.writeSecret(local, volume.Secret)
	case volume.DownwardAPI != nil:
		return local, w.writePodInfo(local, volume.DownwardAPI)
	case volume.HostPath != nil:
		local = w.host.Path(volume.HostPath.Path)
		if kind := ptr.Deref(volume.HostPath.Type, ""); kind == "" || kind == corev1.HostPathDirectoryOrCreate {
			if _, err := os.Stat(local); err != nil {
				return local, os.MkdirAll(local, 0o755)
			}
		} else if info, err := os.Stat(local); err != nil || info.IsDir() != (kind == corev1.HostPathDirectory) {
			return "", fmt.Errorf("hostPath type check failed: %s is not a %s", volume.HostPath.Path, kind)
		}
		return local, nil
	case volume.PersistentVolumeClaim != nil:
		claim, err := w.k.client.CoreV1().PersistentVolumeClaims(w.pod.Namespace).Get(w.wanted, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		switch {
		case err != nil:
			return "", err
		case claim.Status.Phase != corev1.ClaimBound:
			return "", errors.New("the claim is not bound")
		case ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
			return "", errors.New("the claim has volumeMode Block, but is specified in volumeMounts")
		}
		local = w.k.opts.ClaimDir(claim)
		return local, os.MkdirAll(local, 0o700)
	}
	return "", errors.New("the sandbox supports only secret, downwardAPI, emptyDir, hostPath and persistentVolumeClaim volumes")
}

func (w *podWorker) writeSecret(dir string, source *corev1.SecretVolumeSource) error {
	optional := ptr.Deref(source.Optional, false)
	secret, err := w.k.client.CoreV1().Secrets(w.pod.Namespace).Get(w.wanted, source.SecretName, metav1.GetOptions{})
	if optional && apierrors.IsNotFound(err) {
		return os.MkdirAll(dir, 0o700)
	} else if err != nil {
		return err
	}
	items := source.Items
	if len(items) == 0 {
		for key := range secret.Data {
			items = append(items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	for _, item := range items {
		content, ok := secret.Data[item.Key]
		if !ok && optional {
			continue
		} else if !ok {
			return fmt.Errorf("references non-existent secret key: %s", item.Key)
		}
		file := filepath.Join(dir, item.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, content, 0o600)); err != nil {
			return err
		}
	}
	return os.MkdirAll(dir, 0o700)
}

func (w *podWorker) writePodInfo(dir string, source *corev1.DownwardAPIVolumeSource) error {
	for _, item := range source.Items {
		if item.FieldRef == nil {
			return errors.New("the sandbox supports only fieldRef in a downwardAPI volume")
		}
		content, err := w.field(item.FieldRef.FieldPath)
		if err != nil {
			return err
		}
		file := filepath.Join(dir, item.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	return os.MkdirAll(dir, 0o700)
}

// resolve gives the local path of a path that lies in a volume.
func (t mountTable) resolve(containerPath string) (local string, mounted bool) {
	containerPath = path.Clean(containerPath)
	for _, m := range t {
		if rest, ok := strings.CutPrefix(containerPath, m.path); ok && (rest == "" || rest[0] == '/') {
			return m.local + rest, true
		}
	}
	return "", false
}

// localize replaces a path in a volume, whether it is the whole value or follows "=".
func (t mountTable) localize(value string) string {
	if local, ok := t.resolve(value); ok {
		return local
	}
	name, rest, _ := strings.Cut(value, "=")
	if local, ok := t.resolve(rest); ok {
		return name + "=" + local
	}
	return value
}

package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

const (
	tokenMountPath = "/var/run/secrets/kubernetes.io/serviceaccount"
	tokenSeconds   = 365 * 24 * 60 * 60
)

var (
	variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	metadataField     = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)'\]$`)
)

// prepare turns a container's spec into a process of this machine. Path is still the name that the spec gives.
// release ends the process's access to its host.
func (c *container) prepare() (spec process.Spec, release func(), err error) {
	w := c.w
	root := filepath.Join(w.dir, "containers", c.spec.Name)
	spec = process.Spec{Dir: root, Log: w.k.LogPath(w.pod.Namespace, w.pod.Name, c.spec.Name)}
	mounts, err := c.mountVolumes()
	if err != nil {
		return spec, nil, err
	}
	variables, err := c.variables()
	if err != nil {
		return spec, nil, err
	}
	localize := func(value string) string { return w.mapServiceURLs(mounts.localize(value)) }
	for index, word := range slices.Concat(c.spec.Command, c.spec.Args) {
		if word = expand(word, variables); index == 0 {
			spec.Path = word
		} else {
			spec.Args = append(spec.Args, localize(word))
		}
	}
	// These name folders that are written to, so one that no volume covers must not be the machine's.
	folders := map[string]string{"TMPDIR": "/tmp", "HOME": "/home", "PATH": "/usr/bin", host.EnvRoot: ""}
	for name, value := range variables {
		if _, isFolder := folders[name]; isFolder {
			folders[name] = value
		} else {
			spec.Env = append(spec.Env, name+"="+localize(value))
		}
	}
	security := ptr.Deref(c.spec.SecurityContext, corev1.SecurityContext{})
	err = os.MkdirAll(root, 0o700)
	for name, folder := range folders {
		if folder == "" {
			continue
		}
		local, mounted := mounts.resolve(folder)
		if !mounted {
			local = filepath.Join(root, filepath.Clean("/"+folder))
			if name != host.EnvRoot && !ptr.Deref(security.ReadOnlyRootFilesystem, false) {
				err = errors.Join(err, os.MkdirAll(local, 0o700))
			}
		}
		spec.Env = append(spec.Env, name+"="+local)
	}
	if err != nil {
		return spec, nil, err
	}
	if slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
		kubeconfig := filepath.Join(root, "kubeconfig")
		if err := w.writeKubeconfig(kubeconfig); err != nil {
			return spec, nil, err
		}
		spec.Env = append(spec.Env, "KUBECONFIG="+kubeconfig)
	}

	user := cmp.Or(security.RunAsUser, ptr.Deref(w.pod.Spec.SecurityContext, corev1.PodSecurityContext{}).RunAsUser)
	launcher, release, err := w.k.opts.Launchers.Issue(w.host, host.Access{
		Privileged:  ptr.Deref(security.Privileged, false) && ptr.Deref(user, 0) == 0,
		RootMounted: slices.ContainsFunc(mounts, func(m mount) bool { return m.local == w.host.Root() && !m.readOnly }),
		HostPID:     w.pod.Spec.HostPID,
		Pod:         w.pod.Name,
	})
	// Last, so that it overrides whatever the pod sets.
	spec.Env = append(spec.Env, host.EnvLauncher+"="+launcher)
	return spec, release, err
}

// writeKubeconfig gives the pod a token that, like a projected one, dies with the pod.
func (w *podWorker) writeKubeconfig(path string) error {
	token, err := w.k.client.CoreV1().ServiceAccounts(w.pod.Namespace).CreateToken(w.wanted, w.pod.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: ptr.To[int64](tokenSeconds),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: w.pod.Name, UID: w.pod.UID},
		}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("fetch a token: %w", err)
	}
	return w.k.opts.Kubeconfig(path, w.pod.Namespace, token.Status.Token)
}

func (c *container) variables() (map[string]string, error) {
	if len(c.spec.EnvFrom) > 0 {
		return nil, errors.New("the sandbox does not support envFrom")
	}
	variables := map[string]string{}
	for _, variable := range c.spec.Env {
		switch source := variable.ValueFrom; {
		case source == nil:
			variables[variable.Name] = expand(variable.Value, variables)
		case source.FieldRef != nil:
			value, err := c.w.field(source.FieldRef.FieldPath)
			if err != nil {
				return nil, err
			}
			variables[variable.Name] = value
		default:
			return nil, fmt.Errorf("variable %s: the sandbox supports only values and fieldRef", variable.Name)
		}
	}
	return variables, nil
}

func (w *podWorker) field(path string) (string, error) {
	if match := metadataField.FindStringSubmatch(path); match != nil {
		if match[1] == "labels" {
			return w.pod.Labels[match[2]], nil
		}
		return w.pod.Annotations[match[2]], nil
	}
	value, ok := map[string]string{
		"metadata.labels":         quotedLines(w.pod.Labels),
		"metadata.annotations":    quotedLines(w.pod.Annotations),
		"metadata.name":           w.pod.Name,
		"metadata.namespace":      w.pod.Namespace,
		"metadata.uid":            string(w.pod.UID),
		"spec.nodeName":           w.pod.Spec.NodeName,
		"spec.serviceAccountName": w.pod.Spec.ServiceAccountName,
		"status.podIP":            w.ip,
	}[path]
	if !ok {
		return "", fmt.Errorf("the sandbox does not support the field %s", path)
	}
	return value, nil
}

func quotedLines(entries map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, entries[key]))
	}
	return strings.Join(lines, "\n")
}

// expand replaces $(NAME) as Kubernetes does: an unknown name stays as it is, and $$ is a dollar sign.
func expand(text string, variables map[string]string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		if value, ok := variables[strings.TrimSuffix(reference[2:], ")")]; ok {
			return value
		}
		return reference
	})
}

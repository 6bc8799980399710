package planner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubectl/pkg/drain"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	defaultDrainSeconds = 600
	evictionRetry       = 250 * time.Millisecond
)

// drainHandler does what the planner asks for on a plan Secret. It takes the
// options and hooks from the token there, never from the Cluster.
type drainHandler struct {
	members
	loop   *standin.Loop
	client kubernetes.Interface
}

func registerDrainHandler(cluster *standin.Cluster) error {
	client, err := kubernetes.NewForConfig(cluster.Config)
	if err != nil {
		return err
	}
	h := &drainHandler{client: client}
	h.loop = cluster.NewLoop("drain handler", h.sync)
	h.members = watchMembers(h.loop)
	return nil
}

func (h *drainHandler) sync(ctx context.Context) error {
	return standin.Each(h.joined(), func(m member) error {
		step, token := h.drain, m.secret.Annotations[drainAnnotation]
		if token == "" || m.secret.Annotations[drainDoneAnnotation] == token {
			if m.secret.Annotations[uncordonAnnotation] == "" {
				return nil
			}
			step = h.undrain
		}
		var options drainOptions
		err := json.Unmarshal([]byte(token), &options)
		if err == nil {
			err = step(ctx, m, token, options)
		}
		if err != nil && !apierrors.IsConflict(err) {
			return errors.Join(err, h.annotate(ctx, m, drainErrorAnnotation, err.Error()))
		}
		return err
	})
}

func (h *drainHandler) drain(ctx context.Context, m member, token string, options drainOptions) error {
	if err := h.cordon(ctx, m, true); err != nil {
		return err
	}
	if !answered(m, preDrainAnnotation, token, options.PreDrainHooks) {
		return h.advance(ctx, m, preDrainAnnotation, token)
	}
	if options.Enabled {
		ended, err := h.loop.Background(m.machine+token, func() error { return h.evict(ctx, m.node.Name, options) })
		if !ended || err != nil {
			return err
		}
	}
	return h.advance(ctx, m, drainDoneAnnotation, token)
}

// undrain checks neither that the node is Ready nor who cordoned it.
func (h *drainHandler) undrain(ctx context.Context, m member, token string, options drainOptions) error {
	if !answered(m, postDrainAnnotation, token, options.PostDrainHooks) {
		return h.advance(ctx, m, postDrainAnnotation, token)
	}
	if err := h.cordon(ctx, m, false); err != nil {
		return err
	}
	_, err := h.secrets.Update(ctx, m.secret, func(secret *corev1.Secret) {
		for _, key := range []string{drainAnnotation, preDrainAnnotation, drainDoneAnnotation, uncordonAnnotation, postDrainAnnotation, drainErrorAnnotation} {
			delete(secret.Annotations, key)
		}
		for _, hook := range slices.Concat(options.PreDrainHooks, options.PostDrainHooks) {
			delete(secret.Annotations, hook.Annotation)
		}
	})
	return err
}

// answered reports whether the request is out and every hook carries the token,
// however early it was put there.
func answered(m member, request, token string, hooks []hook) bool {
	if len(hooks) == 0 {
		return true
	}
	return m.secret.Annotations[request] == token && !slices.ContainsFunc(hooks, func(hook hook) bool {
		return hook.Annotation != "" && m.secret.Annotations[hook.Annotation] != token
	})
}

// advance ends a clean pass, which also clears the error of an earlier one.
func (h *drainHandler) advance(ctx context.Context, m member, key, token string) error {
	_, err := h.secrets.Update(ctx, m.secret, func(secret *corev1.Secret) {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, token)
		delete(secret.Annotations, drainErrorAnnotation)
	})
	return err
}

func (h *drainHandler) cordon(ctx context.Context, m member, cordoned bool) error {
	_, err := h.nodes.Update(ctx, m.node, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
	return err
}

// evict is kubectl's drain, but for the five seconds that it sleeps after a refusal.
func (h *drainHandler) evict(ctx context.Context, node string, options drainOptions) error {
	helper := &drain.Helper{
		Ctx:                             ctx,
		Client:                          h.client,
		Force:                           options.Force,
		GracePeriodSeconds:              options.GracePeriod,
		IgnoreAllDaemonSets:             ptr.Deref(options.IgnoreDaemonSets, true),
		DeleteEmptyDirData:              options.DeleteEmptyDirData,
		SkipWaitForDeleteTimeoutSeconds: options.SkipWaitForDeleteTimeoutSeconds,
	}
	list, errs := helper.GetPodsForDeletion(node)
	if errs != nil {
		return fmt.Errorf("error draining node %s: %w", node, errors.Join(errs...))
	}
	remove := helper.DeletePod
	if !options.DisableEviction {
		remove = func(pod corev1.Pod) error { return helper.EvictPod(pod, policyv1.SchemeGroupVersion) }
	}
	pods := list.Pods()
	timeout := time.Duration(cmp.Or(options.Timeout, defaultDrainSeconds)) * time.Second
	err := wait.PollUntilContextTimeout(ctx, evictionRetry, timeout, true, func(context.Context) (bool, error) {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
			_ = remove(pod) // A budget's refusal goes only to Rancher's log.
			current, err := h.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
			return apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID
		})
		return len(pods) == 0, nil
	})
	if err == nil {
		return nil
	}
	var left []error
	for _, pod := range pods {
		left = append(left, fmt.Errorf("error when evicting pods/%q -n %q: global timeout reached: %s", pod.Name, pod.Namespace, timeout))
	}
	return errors.Join(left...)
}

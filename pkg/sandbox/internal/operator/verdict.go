package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

// settleLimit is ample for a VM to follow its owner's last request.
const settleLimit = 30 * time.Second

// Complaints follows Play. It names each node that does not run the new release, and each VM that
// is not as its owner last asked.
func (o *Operator) Complaints(ctx context.Context) (complaints []string, err error) {
	var lookErr error
	err = wait.PollUntilContextTimeout(ctx, glance, settleLimit, true, func(context.Context) (bool, error) {
		complaints, lookErr = o.look(ctx)
		return lookErr == nil && len(complaints) == 0, nil
	})
	if len(complaints) > 0 {
		return complaints, nil
	}
	return nil, errors.Join(err, lookErr)
}

func (o *Operator) look(ctx context.Context) ([]string, error) {
	v, err := o.lookAtUpgrade(ctx)
	if err != nil {
		return nil, err
	}
	if err := o.lookAtVMs(ctx, v); err != nil {
		return nil, err
	}
	nodes, err := o.opts.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return o.complaints(v, nodes.Items), nil
}

func (o *Operator) complaints(v *view, nodes []corev1.Node) (complaints []string) {
	for _, node := range nodes {
		if info := node.Status.NodeInfo; info.OSImage != o.opts.OS || info.KubeletVersion != o.opts.Kubernetes {
			complaints = append(complaints, fmt.Sprintf("node %s runs %s and %s", node.Name, info.OSImage, info.KubeletVersion))
		}
	}
	for _, vm := range o.vms {
		i := v.instances[vm.NamespacedName]
		leftOffOnRequest := !ptr.Deref(v.plan.Spec.RestoreVM, true) && v.plan.stoppedSince(vm.NamespacedName) != nil
		switch {
		case vm.wish == on && !i.runs() && !leftOffOnRequest:
			complaints = append(complaints, fmt.Sprintf("VM %s does not run, though its owner wants it running", vm))
		case vm.wish == off && i.exists():
			complaints = append(complaints, fmt.Sprintf("VM %s was started, though its owner wants it off", vm))
		}
	}
	return complaints
}

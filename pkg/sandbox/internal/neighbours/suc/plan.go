package suc

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

var planKind = standin.Kind{APIVersion: "upgrade.cattle.io/v1", Name: "Plan"}

type plan struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              planSpec `json:"spec"`
	Status            struct {
		LatestVersion string             `json:"latestVersion,omitempty"`
		LatestHash    string             `json:"latestHash,omitempty"`
		Applying      []string           `json:"applying,omitempty"`
		Conditions    standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type planSpec struct {
	Concurrency           int                           `json:"concurrency,omitempty"`
	NodeSelector          *metav1.LabelSelector         `json:"nodeSelector,omitempty"`
	Version               string                        `json:"version,omitempty"`
	ServiceAccountName    string                        `json:"serviceAccountName,omitempty"`
	PriorityClassName     string                        `json:"priorityClassName,omitempty"`
	JobActiveDeadlineSecs *int64                        `json:"jobActiveDeadlineSecs,omitempty"`
	Tolerations           []corev1.Toleration           `json:"tolerations,omitempty"`
	ImagePullSecrets      []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	Prepare               *containerSpec                `json:"prepare,omitempty"`
	Upgrade               *containerSpec                `json:"upgrade,omitempty"`

	// The stand-in refuses these rather than ignore them.
	Channel           string     `json:"channel,omitempty"`
	Cordon            bool       `json:"cordon,omitempty"`
	Exclusive         bool       `json:"exclusive,omitempty"`
	PostCompleteDelay string     `json:"postCompleteDelay,omitempty"`
	Drain             *struct{}  `json:"drain,omitempty"`
	Window            *struct{}  `json:"window,omitempty"`
	Secrets           []struct{} `json:"secrets,omitempty"`
}

type containerSpec struct {
	Image           string                  `json:"image,omitempty"`
	Command         []string                `json:"command,omitempty"`
	Args            []string                `json:"args,omitempty"`
	Envs            []corev1.EnvVar         `json:"envs,omitempty"`
	EnvFrom         []corev1.EnvFromSource  `json:"envFrom,omitempty"`
	Volumes         []hostVolume            `json:"volumes,omitempty"`
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
}

type hostVolume struct {
	Name        string `json:"name"`
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// validate does not check that the name and the version are valid label values; nor does the real controller.
func (s planSpec) validate() error {
	switch {
	case s.Upgrade == nil:
		return errors.New("spec.upgrade is required")
	case s.Channel != "" || s.Cordon || s.Exclusive || s.PostCompleteDelay != "" || s.Drain != nil || s.Window != nil || len(s.Secrets) > 0:
		return errors.New("the sandbox does not play channel, cordon, drain, exclusive, postCompleteDelay, secrets or window")
	}
	_, err := metav1.LabelSelectorAsSelector(s.NodeSelector)
	return err
}

func (p *plan) version() string {
	return strings.ReplaceAll(p.Spec.Version, "+", "-")
}

// hash leaves out the image, the arguments and the environment, unless the digest annotation names them.
func (p *plan) hash() (string, error) {
	hash := sha256.New224()
	hash.Write([]byte(p.version() + p.Spec.ServiceAccountName))
	if paths := p.Annotations["upgrade.cattle.io/digest"]; paths != "" {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p)
		if err != nil {
			return "", err
		}
		for path := range strings.SplitSeq(paths, ",") {
			value, _, err := unstructured.NestedFieldNoCopy(fields, strings.Split(path, ".")...)
			if err == nil {
				err = json.NewEncoder(hash).Encode(value)
			}
			if err != nil {
				return "", err
			}
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// doneLabel is the label whose value says which hash of the plan a node has finished.
func (p *plan) doneLabel() string {
	return "plan.upgrade.cattle.io/" + p.Name
}

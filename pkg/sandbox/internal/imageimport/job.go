package imageimport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

const (
	upgradeAnnotation = "harvesterhci.io/os-upgrade-image"
	upgradeClass      = "longhorn-static"
	defaultRetries    = 3
	// Harvester waits 10 s.
	retryDelay = 250 * time.Millisecond
	probeBytes = 128
	mebibyte   = 1 << 20
)

type image struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Backend                string `json:"backend"`
		SourceType             string `json:"sourceType"`
		URL                    string `json:"url"`
		DisplayName            string `json:"displayName"`
		Retry                  *int   `json:"retry"`
		TargetStorageClassName string `json:"targetStorageClassName"`
	} `json:"spec"`
	Status status `json:"status"`
}

type status struct {
	Progress         int         `json:"progress,omitempty"`
	Size             int64       `json:"size,omitempty"`
	VirtualSize      int64       `json:"virtualSize,omitempty"`
	Failed           int         `json:"failed"`
	LastFailedTime   string      `json:"lastFailedTime,omitempty"`
	AppliedURL       string      `json:"appliedUrl,omitempty"`
	StorageClassName string      `json:"storageClassName,omitempty"`
	Conditions       []condition `json:"conditions"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// downloads never leave this machine.
var downloads = &http.Client{Transport: &http.Transport{
	DisableKeepAlives: true,
	DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, _, _ := net.SplitHostPort(address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return nil, errors.New("the sandbox downloads only from loopback addresses")
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	},
}}

type importJob struct {
	*Importer
	image image
}

func (j *importJob) run(ctx context.Context) {
	spec, status := j.image.Spec, &j.image.Status
	for {
		size, err := j.inspect(ctx)
		if err == nil {
			status.Size, status.VirtualSize, status.AppliedURL, status.StorageClassName = size, size, spec.URL, spec.TargetStorageClassName
			break
		}
		status.Failed++
		status.LastFailedTime = time.Now().UTC().Format(time.RFC3339)
		if status.Failed > ptr.Deref(spec.Retry, defaultRetries) {
			j.report(ctx, condition{Type: "Initialized", Status: "False", Message: err.Error()}, condition{Type: "RetryLimitExceeded", Status: "True", Message: err.Error()})
			return
		}
		j.report(ctx, condition{Type: "RetryLimitExceeded", Status: "False", Message: err.Error()})
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return
		}
	}

	j.report(ctx, condition{Type: "Initialized", Status: "True"}, condition{Type: "Imported", Status: "Unknown", Reason: "Importing"})
	// An upload is for the API to go on with, and what fails inside CDI never shows on the image.
	if spec.SourceType != "upload" && j.fill(ctx, func() (io.ReadCloser, error) { return j.download(ctx) }) == nil {
		j.finish(ctx)
	}
}

func (j *importJob) finish(ctx context.Context) {
	j.image.Status.Progress = 100
	j.report(ctx, condition{Type: "Initialized", Status: "True"}, condition{Type: "Imported", Status: "True", Reason: "Imported"},
		condition{Type: "RetryLimitExceeded", Status: "False"})
}

// inspect makes Harvester's checks before a download, which ignore the HTTP status. What its webhooks refuse fails here.
func (j *importJob) inspect(ctx context.Context) (size int64, err error) {
	spec := j.image.Spec
	switch {
	case spec.DisplayName == "" || len(validation.IsValidLabelValue(spec.DisplayName)) > 0:
		return 0, fmt.Errorf("displayName %q is not a valid label value", spec.DisplayName)
	case spec.TargetStorageClassName == upgradeClass && !j.isForUpgrade():
		return 0, fmt.Errorf("storage class %s is reserved for images with %s=True", upgradeClass, upgradeAnnotation)
	case spec.SourceType == "upload":
		return 0, nil
	}
	start, err := j.fetch(ctx, http.MethodGet)
	if err != nil {
		return 0, err
	}
	defer start.Body.Close()
	if _, err := io.CopyN(io.Discard, start.Body, probeBytes); err != nil {
		return 0, fmt.Errorf("failed to read the first %d bytes: %w", probeBytes, err)
	}
	head, err := j.fetch(ctx, http.MethodHead)
	if err != nil {
		return 0, err
	}
	defer head.Body.Close()
	if head.ContentLength <= 0 {
		return 0, errors.New("the server gives no Content-Length")
	}
	return head.ContentLength, nil
}

func (j *importJob) isForUpgrade() bool { return j.image.Annotations[upgradeAnnotation] == "True" }

func (j *importJob) fetch(ctx context.Context, method string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, j.image.Spec.URL, nil)
	if err != nil {
		return nil, err
	}
	return downloads.Do(request)
}

func (j *importJob) download(ctx context.Context) (io.ReadCloser, error) {
	response, err := j.fetch(ctx, http.MethodGet)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(errors.New(response.Status), response.Body.Close())
	}
	return response.Body, nil
}

// fill writes the image's content, unchecked, into disk.img and pads that to the size of the volume.
func (j *importJob) fill(ctx context.Context, open func() (io.ReadCloser, error)) error {
	if j.image.Spec.Backend != "cdi" {
		return j.awaitRelease(ctx) // A Longhorn backing image has no claim.
	}
	volumeSize := (j.image.Status.Size/mebibyte + 2) * mebibyte
	var claim *corev1.PersistentVolumeClaim
	if err := persist(ctx, func() (err error) {
		claim, err = j.startImporter(ctx, volumeSize)
		return err
	}); err != nil {
		return err
	}
	if err := j.awaitRelease(ctx); err != nil {
		return err
	}
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(j.ClaimDir(claim), 0o700); err != nil {
		return err
	}
	disk, err := os.OpenFile(filepath.Join(j.ClaimDir(claim), "disk.img"), os.O_CREATE|os.O_WRONLY, 0o660)
	if err != nil {
		return err
	}
	_, err = io.Copy(disk, content)
	if err := errors.Join(err, disk.Truncate(volumeSize), disk.Close()); err != nil {
		return err
	}
	return persist(ctx, func() error { return j.bind(ctx, claim) })
}

// report writes the status, which is not a subresource of this kind.
func (j *importJob) report(ctx context.Context, conditions ...condition) {
	j.image.Status.Conditions = conditions
	// It gives up only when the image or the sandbox has gone.
	_ = persist(ctx, func() error {
		patch, err := json.Marshal(struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   status            `json:"status"`
		}{metav1.ObjectMeta{UID: j.image.UID}, j.image.Status})
		if err == nil {
			_, err = j.dynamic.Resource(images).Namespace(j.image.Namespace).Patch(ctx, j.image.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
}

func persist(ctx context.Context, action func() error) error {
	return wait.PollUntilContextCancel(ctx, retryDelay, true, func(context.Context) (bool, error) { return action() == nil, nil })
}

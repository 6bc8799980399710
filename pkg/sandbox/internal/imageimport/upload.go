package imageimport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
)

// API serves the one action of Harvester's API that an upgrade uses, the upload of an image. As on the
// port of Harvester's Service, it asks for no credentials, and its errors are plain text.
func (i *Importer) API() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/harvester/harvesterhci.io.virtualmachineimages/{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("action") != "upload" {
			http.Error(w, "invalid action", http.StatusUnprocessableEntity)
			return
		}
		job, err := i.initialized(r.Context(), r.PathValue("namespace"), r.PathValue("name"))
		if err == nil {
			err = job.receive(r)
		}
		if apierrors.IsNotFound(err) {
			http.Error(w, err.Error(), http.StatusNotFound)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return routes
}

// initialized waits for the importer's first word on an image, which would otherwise overwrite the upload's.
func (i *Importer) initialized(ctx context.Context, namespace, name string) (*importJob, error) {
	job := &importJob{Importer: i}
	return job, wait.PollUntilContextCancel(ctx, retryDelay/10, true, func(ctx context.Context) (bool, error) {
		object, err := i.dynamic.Resource(images).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job.image)
		}
		return len(job.image.Status.Conditions) > 0, err
	})
}

// receive believes the size in the query, and checks no checksum. A failure stays on the image, and so does its volume.
func (j *importJob) receive(r *http.Request) error {
	initialized, status := condition{Type: "Initialized", Status: "True"}, &j.image.Status
	ctx := j.lifeOf(j.image.UID)
	size, err := strconv.ParseInt(r.URL.Query().Get("size"), 10, 64)
	switch {
	case ctx == nil:
		return errors.New("the image is older than the sandbox's importer")
	case status.Conditions[0] != initialized:
		return errors.New("the image is one that Harvester's webhook refuses: " + status.Conditions[0].Message)
	case j.image.Spec.SourceType != "upload" || j.image.Spec.Backend != "cdi":
		return errors.New("the sandbox takes uploads only for an image of source type upload and backend cdi")
	case status.Size > 0:
		// Its DataVolume exists.
		return errors.New("failed to create DataVolume: it already exists")
	case err != nil:
		err = fmt.Errorf("failed to parse file size: %w", err)
	default:
		status.Size, status.VirtualSize = size, size
		j.report(ctx, initialized, condition{Type: "Imported", Status: "Unknown", Reason: "Importing"})
		filling, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.Context(), cancel)()
		err = j.fill(filling, func() (io.ReadCloser, error) { return uploaded(r) })
	}
	if err != nil {
		j.report(ctx, initialized, condition{Type: "Imported", Status: "False", Reason: "UploadFailed", Message: err.Error()})
		return err
	}
	// The answer does not wait for the controller to see the DataVolume succeed.
	go func() {
		time.Sleep(retryDelay)
		j.finish(ctx)
	}()
	return nil
}

// uploaded returns the content as CDI finds it: a form's field "file", or else the whole body.
func uploaded(r *http.Request) (io.ReadCloser, error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		return r.Body, nil
	}
	form, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	for {
		part, err := form.NextPart()
		if err != nil || part.FormName() == "file" {
			return part, err
		}
	}
}

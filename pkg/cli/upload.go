package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	fileNameAnnotation = "harvesterhci.io/image-name"
	// importLimit is for what CDI does with the volume after the last byte.
	importLimit  = 15 * time.Minute
	cleanupLimit = time.Minute
)

// upload brings a local ISO into the cluster as the dashboard's air-gapped page does: it creates an
// image with no content, and posts the file to that image's action on Harvester's API.
type upload struct {
	session
	config *rest.Config
	file   *localISO
	images kube.Resource[foreign.Image]
}

// createPlan uploads the ISO and creates its plan, or else leaves the cluster as it was.
func (u upload) createPlan(ctx context.Context, plan *v1beta1.UpgradePlan) (created *v1beta1.UpgradePlan, err error) {
	// Asking for a signal would undo nohup, which has it ignored.
	interrupts := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored)
	ctx, stop := signal.NotifyContext(ctx, append(interrupts, syscall.SIGTERM)...)
	defer stop()
	image, isNew, err := u.chooseImage(ctx)
	if err != nil {
		return nil, interrupted(ctx, err)
	}
	plan.Spec.Image = image.Name
	if !isNew {
		u.say("Image %s already holds this ISO, so nothing is uploaded.", image.Name)
		return u.create(ctx, plan, nil)
	}
	// An interrupt must not cut off a write, which could then land after the cleanup.
	firm := context.WithoutCancel(ctx)
	err = within(firm, func(ctx context.Context) error { _, err := u.images.Create(ctx, image); return err })
	if answer := new(apierrors.StatusError); errors.As(err, &answer) && answer.Status().Code < http.StatusInternalServerError {
		return nil, refusal("the ISO's image was refused: " + err.Error())
	} else if err == nil {
		err = u.fill(ctx, image)
	}
	if err = interrupted(ctx, cmp.Or(err, ctx.Err())); err != nil {
		// A second interrupt ends the process.
		stop()
		return nil, u.discard(firm, image, fmt.Errorf("the upload has failed: %w", err), false)
	}
	if err := within(firm, func(ctx context.Context) (err error) { created, err = u.create(ctx, plan, nil); return err }); err != nil {
		return nil, u.discard(firm, image, err, !errors.As(err, new(refusal)))
	}
	u.say("The ISO is in image %s, which stays for a retry. Once the upgrade has succeeded, free its space:", image.Name)
	fmt.Fprintln(u.forPeople(), "  "+deleteImage(image))
	return created, nil
}

func within(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, cleanupLimit)
	defer cancel()
	return write(ctx)
}

func interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("it was interrupted")
	}
	return err
}

func deleteImage(image *foreign.Image) string {
	return "kubectl delete virtualmachineimages -n " + contract.HarvesterNamespace + " " + image.Name
}

// discard deletes the image after a failure, unless a plan whose creation got no answer has come to be.
func (u upload) discard(ctx context.Context, image *foreign.Image, cause error, planMayExist bool) error {
	var user *v1beta1.UpgradePlan
	err := within(ctx, func(ctx context.Context) error {
		if planMayExist {
			plans, err := u.allPlans(ctx)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(plans, func(plan *v1beta1.UpgradePlan) bool { return plan.Spec.Image == image.Name }); i >= 0 {
				user = plans[i]
				return nil
			}
		}
		return u.images.Delete(ctx, image.Name, "")
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w\nIts image may be left (%w). Unless a plan uses it, delete it:\n  %s", cause, err, deleteImage(image))
	case user != nil:
		return fmt.Errorf("%w\nPlan %s was created all the same", cause, user.Name)
	}
	return fmt.Errorf("%w\nNothing was left in the cluster", cause)
}

// chooseImage returns an image that already holds the ISO, or else the one to create.
func (u upload) chooseImage(ctx context.Context) (_ *foreign.Image, isNew bool, _ error) {
	checksum, err := u.file.checksum(ctx, u.ErrOrStderr())
	if err != nil {
		return nil, false, err
	}
	if u.file.expected == "" {
		u.say("Without --checksum, only the upload is verified. Compare this SHA-512 with the published one: %s", checksum)
	}
	existing, err := u.images.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, false, fmt.Errorf("list the images: %w", err)
	}
	plans, err := u.allPlans(ctx)
	if err != nil {
		return nil, false, err
	}
	prefix := "iso-" + checksum[:10] + "-"
	name, display := prefix+rand.String(5), displayName(u.file.path)
	for _, other := range existing {
		ours := strings.HasPrefix(other.Name, prefix) && other.Spec.Checksum == checksum && other.DeletionTimestamp == nil
		switch imported := cmp.Or(other.Status, &foreign.ImageStatus{}).Conditions.Get("Imported"); {
		case ours && failedItsCheck(other, plans):
			u.say("Image %s has failed a plan's check, so the ISO is uploaded again. To free its space:", other.Name)
			fmt.Fprintln(u.forPeople(), "  "+deleteImage(other))
		case ours && imported.True():
			return other, false, nil
		case ours && imported.False():
			// A plugin that was killed could not take it away.
			if err := u.images.Delete(ctx, other.Name, other.UID); err != nil {
				return nil, false, fmt.Errorf("delete image %s, which a failed upload left: %w", other.Name, err)
			}
		}
		// Harvester refuses a second image of the same display name.
		if other.Spec.DisplayName == display {
			display = ""
		}
	}
	return &foreign.Image{
		TypeMeta: foreign.Images.TypeMeta(),
		ObjectMeta: metav1.ObjectMeta{Namespace: contract.HarvesterNamespace, Name: name, Annotations: map[string]string{
			foreign.UpgradeImageAnnotation: "True", fileNameAnnotation: cmp.Or(display, name),
		}},
		// Harvester ignores the checksum of such an image. The repo verifies it.
		Spec: foreign.ImageSpec{
			DisplayName: cmp.Or(display, name), Backend: "cdi", SourceType: "upload", Checksum: checksum, TargetStorageClassName: "longhorn-static",
		},
	}, true, nil
}

// failedItsCheck reports whether a plan has found fault with the image, whose upload may have damaged it.
func failedItsCheck(image *foreign.Image, plans []*v1beta1.UpgradePlan) bool {
	return slices.ContainsFunc(plans, func(plan *v1beta1.UpgradePlan) bool {
		return slices.ContainsFunc(plan.Status.Blockers, func(b v1beta1.Blocker) bool {
			return b.Reason == reasons.ISOCheckFailed && b.Object.Name == image.Name
		})
	})
}

var unfitForLabel = regexp.MustCompile(`[^a-z0-9.]+`)

// displayName makes a label value of the file's name, or returns nothing.
func displayName(path string) string {
	name := unfitForLabel.ReplaceAllString(strings.ToLower(filepath.Base(path)), "-")
	return strings.Trim(name[:min(len(name), 63)], "-.")
}

// fill sends the file, and waits until Harvester has it in the image's volume.
func (u upload) fill(ctx context.Context, image *foreign.Image) error {
	if err := u.file.stream(ctx, u.ErrOrStderr(), "Upload", func(ctx context.Context, content io.Reader) error {
		return u.post(ctx, image, content)
	}); err != nil {
		return err
	}
	var unread error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, importLimit, true, func(ctx context.Context) (bool, error) {
		var now *foreign.Image
		if now, unread = u.images.Find(ctx, image.Name); unread != nil {
			return false, nil
		}
		if now == nil {
			return false, errors.New("its image was deleted")
		}
		imported := cmp.Or(now.Status, &foreign.ImageStatus{}).Conditions.Get("Imported")
		if imported.False() {
			return false, fmt.Errorf("its image says: %s", imported.Why())
		}
		return imported.True(), nil
	})
	if wait.Interrupted(err) {
		return errors.Join(fmt.Errorf("its image was not imported within %s", importLimit), unread)
	}
	return err
}

func (u upload) post(ctx context.Context, image *foreign.Image, content io.Reader) error {
	config := rest.CopyConfig(u.config)
	// --request-timeout is not meant for gigabytes.
	config.Timeout = 0
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	var envelope bytes.Buffer
	form := multipart.NewWriter(&envelope)
	if _, err := form.CreateFormFile("file", image.Spec.DisplayName); err != nil {
		return err
	}
	opening := envelope.Len()
	if err := form.Close(); err != nil {
		return err
	}
	size := strconv.FormatInt(u.file.size, 10)
	address := harvesterAPI(server).JoinPath("harvesterhci.io.virtualmachineimages", image.Namespace, image.Name)
	address.RawQuery = url.Values{"action": {"upload"}, "size": {size}}.Encode()
	body := io.MultiReader(bytes.NewReader(envelope.Bytes()[:opening]), content, bytes.NewReader(envelope.Bytes()[opening:]))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), body)
	if err != nil {
		return err
	}
	request.ContentLength = int64(envelope.Len()) + u.file.size
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.Header.Set("File-Size", size)
	// A client would follow a redirect to a login page, and take that for success.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	// Whatever of the answer can be read helps. The API server's is a Status.
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	var status metav1.Status
	_ = json.Unmarshal(answer, &status)
	return fmt.Errorf("the cluster answers %s%s", response.Status, prefixed(": ", cmp.Or(status.Message, strings.Join(strings.Fields(string(answer)), " "))))
}

var rancherCluster = regexp.MustCompile(`/k8s/clusters/[^/]+$`)

// harvesterAPI returns the root of Harvester's API. A kubeconfig from the dashboard leads to Rancher,
// which serves it where the dashboard finds it. One from a node leads to the API server, which is a proxy to it.
func harvesterAPI(server *url.URL) *url.URL {
	root := *server
	root.Path = strings.TrimSuffix(root.Path, "/")
	if rancherCluster.MatchString(root.Path) {
		root.Path = strings.TrimSuffix(root.Path, "/k8s/clusters/local")
	} else {
		root.Path += "/api/v1/namespaces/" + contract.HarvesterNamespace + "/services/https:harvester:8443/proxy"
	}
	root.Path += "/v1/harvester"
	return &root
}

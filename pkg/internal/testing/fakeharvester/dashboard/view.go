package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// View is the progress pop-up. It is zero when there is none.
type View struct {
	Upgrade string
	// Running hides the Upgrade button.
	Running bool
	// Release and Badge are shown together, or not at all.
	Release      map[string]string
	Badge, Error string
	ImagePercent int
	Repository   string
	// Messages are those under the image's bar, the repository and the system services.
	Messages                     []string
	Nodes                        map[string]Row
	NodesPercent, ServicePercent int
	CanDismiss, CanDownloadLog   bool
}

// Row is one node in the pop-up.
type Row struct {
	State, Message string
	Percent        int
	CanResume      bool
}

type condition struct{ Type, Status, Reason, Message string }

// object has the fields that the dashboard reads, of any kind.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		RepoInfo     string `json:"repoInfo"`
		ImageID      string `json:"imageID"`
		Progress     int    `json:"progress"`
		NodeStatuses map[string]struct {
			State   string `json:"state"`
			Message string `json:"message"`
		} `json:"nodeStatuses"`
		Conditions []map[string]any `json:"conditions"`
	} `json:"status"`
}

func (o object) condition(conditionType string) condition {
	for _, c := range o.Status.Conditions {
		if text := func(key string) string { s, _ := c[key].(string); return s }; text("type") == conditionType {
			return condition{conditionType, text("status"), text("reason"), text("message")}
		}
	}
	return condition{}
}

func list(ctx context.Context, objects dynamic.ResourceInterface, selector string) ([]object, error) {
	found, err := objects.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	typed := make([]object, len(found.Items))
	for i, item := range found.Items {
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &typed[i]))
	}
	return typed, err
}

// Look gives what the pop-up shows now.
func (d Dashboard) Look(ctx context.Context) (View, error) {
	latest, err := list(ctx, d.objects("upgrades"), prefix+"latestUpgrade=true")
	if len(latest) > 1 {
		return View{}, fmt.Errorf("%d Upgrades are the latest", len(latest))
	}
	if len(latest) == 0 || latest[0].Labels[prefix+"read-message"] == "true" {
		return View{}, err
	}
	upgrade := latest[0]
	state, completed := upgrade.Labels[prefix+"upgradeState"], upgrade.condition("Completed")
	view := View{Upgrade: upgrade.Name, Running: state != "Succeeded" && state != "Failed", CanDismiss: state == "Succeeded", Repository: "Pending"}
	if text := upgrade.Status.RepoInfo; text != "" {
		var info struct{ Release map[string]string }
		if err := yaml.Unmarshal([]byte(text), &info); err != nil || info.Release == nil {
			return View{}, fmt.Errorf("the pop-up cannot render repoInfo %q", text)
		}
		view.Release, view.Badge = info.Release, cmp.Or(map[string]string{"True": "Success", "False": "Fail"}[completed.Status], "on-going")
	}
	if completed.Status == "False" {
		view.Error = cmp.Or(completed.Message, completed.Reason)
	}
	if upgrade.condition("RepoReady").Status == "True" {
		view.Repository = "Succeeded"
	}
	image, repo := upgrade.condition("ImageReady"), upgrade.condition("RepoReady")
	if image.Status == "True" || state == "Succeeded" {
		image = condition{}
	}
	for _, message := range []string{cmp.Or(image.Message, image.Reason), cmp.Or(repo.Message, repo.Reason), upgrade.condition("SystemServicesUpgraded").Message} {
		if message != "" {
			view.Messages = append(view.Messages, message)
		}
	}
	view.ServicePercent = map[string]int{"True": 100, "False": 50, "Unknown": 50}[upgrade.condition("SystemServicesUpgraded").Status]

	images, imageErr := list(ctx, d.Client.Resource(harvester.WithResource("virtualmachineimages")), "")
	for _, image := range images {
		if image.Namespace+"/"+image.Name == upgrade.Status.ImageID {
			view.ImagePercent = image.Status.Progress
		}
	}
	logs, logErr := list(ctx, d.objects("upgradelogs"), "")
	for _, log := range logs {
		if log.Name == upgrade.Name+"-upgradelog" {
			view.CanDownloadLog = log.condition("DownloadReady").Status == "True"
		}
	}
	nodes, nodeErr := list(ctx, d.Client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}), "")
	view.showNodes(upgrade, nodes)
	return view, errors.Join(err, imageErr, logErr, nodeErr)
}

func (v *View) showNodes(upgrade object, nodes []object) {
	v.Nodes = map[string]Row{}
	for _, node := range nodes {
		status := upgrade.Status.NodeStatuses[node.Name]
		row := Row{State: cmp.Or(status.State, "Pending"), Message: status.Message, CanResume: status.State == "Node-upgrade paused"}
		if strings.EqualFold(status.State, "succeeded") {
			row.Percent = 100
		} else if status.State == "Upgrading" {
			row.Percent = 50
		}
		v.Nodes[node.Name] = row
		v.NodesPercent += row.Percent
	}
	v.NodesPercent /= max(1, len(nodes))
	if v.NodesPercent == 100 && upgrade.condition("NodesUpgraded").Type == "" {
		v.NodesPercent = 99
	}
}

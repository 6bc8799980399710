package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// archive packs what can be had. It is wanted most when the cluster is unwell, so what cannot be
// read is listed in it instead.
type archive struct {
	session
	files   *tar.Writer
	folder  string
	missing []string
	count   int
	err     error
}

func (s session) writeArchive(ctx context.Context, plan *v1beta1.UpgradePlan, name string) (err error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	a := &archive{session: s, files: tar.NewWriter(zipped), folder: plan.Name}
	a.addPlan(ctx, plan)
	a.addReport(ctx, plan)
	a.addJobs(ctx, plan)
	a.addPods(ctx, "manager", contract.ManagerSelector)
	a.addPods(ctx, "repo", contract.ComponentLabel+"="+contract.ComponentRepo)
	if a.missing != nil {
		a.add("missing.txt", []byte(strings.Join(a.missing, "\n")+"\n"))
	}
	if err := errors.Join(a.err, a.files.Close(), zipped.Close()); err != nil {
		return err
	}
	if name == "-" {
		_, err = packed.WriteTo(unscrubbed(s.OutOrStdout()))
		return err
	}
	if err := os.WriteFile(name, packed.Bytes(), 0o600); err != nil {
		return err
	}
	s.say("Wrote %s to %s.", count(a.count, "file"), name)
	if a.missing != nil {
		s.say("Its missing.txt lists %s that could not be read.", count(len(a.missing), "item"))
	}
	return nil
}

func (a *archive) addPlan(ctx context.Context, plan *v1beta1.UpgradePlan) {
	_, status := a.describePlan(ctx, plan)
	a.add("status.txt", []byte(status))
	plan.ManagedFields = nil
	a.addYAML("plan.yaml", plan, nil)

	events, err := kube.Events.In(a.client, metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(plan.UID)})
	slices.SortFunc(events, kube.ByAge)
	for _, event := range events {
		event.ManagedFields = nil
	}
	a.addYAML("events.yaml", events, err)

	if rec, err := record.NewStore(a.client).Load(ctx); rec != nil || err != nil {
		a.addYAML("record.yaml", rec, err)
	}
}

func (a *archive) addReport(ctx context.Context, plan *v1beta1.UpgradePlan) {
	report, err := a.report(ctx, []string{plan.Name})
	if a.lacks("report", err) {
		return
	}
	a.add("report.txt", []byte(account(&document{}, report)))
	a.addYAML("report.yaml", report, nil)
}

func (a *archive) addJobs(ctx context.Context, plan *v1beta1.UpgradePlan) {
	jobs, err := a.jobsOf(ctx, plan)
	a.lacks("jobs", err)
	logs := a.readAhead(ctx, podsOf(jobs))
	for _, job := range jobs {
		folder := path.Join("jobs", job.Name)
		job.TypeMeta, job.ManagedFields = kube.Jobs.TypeMeta(), nil
		if job.UID != "" {
			a.addYAML(path.Join(folder, "job.yaml"), job.Job, nil)
		}
		for _, log := range job.kept {
			a.add(path.Join(folder, log.Pod+".log"), []byte(log.Text))
		}
		if lost := job.lostLog(); lost != "" {
			a.lacks(folder, errors.New(lost))
		}
		a.addLogs(folder, job.pods, logs)
	}
}

func (a *archive) addPods(ctx context.Context, folder, selector string) {
	pods, err := kube.Pods.In(a.client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	a.lacks(folder, err)
	a.addLogs(folder, pods, a.readAhead(ctx, pods))
}

func (a *archive) addLogs(folder string, pods []*corev1.Pod, logs podLogs) {
	for _, pod := range pods {
		name := path.Join(folder, pod.Name+".log")
		if log, err := logs[pod](); !a.lacks(name, err) {
			a.add(name, log)
		}
	}
}

func (s session) readLog(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, err := s.openLog(ctx, pod, false)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (a *archive) lacks(name string, err error) bool {
	if err != nil {
		a.missing = append(a.missing, fmt.Sprintf("%s: %v", name, err))
	}
	return err != nil
}

func (a *archive) addYAML(name string, value any, readErr error) {
	if a.lacks(name, readErr) {
		return
	}
	if document, err := yaml.Marshal(value); !a.lacks(name, err) {
		a.add(name, document)
	}
}

// add is the one way into the archive, so that no URL keeps its secrets.
func (a *archive) add(name string, content []byte) {
	content = []byte(options.RedactURLs(string(content)))
	err := a.files.WriteHeader(&tar.Header{Name: path.Join(a.folder, name), Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()})
	if err == nil {
		_, err = a.files.Write(content)
	}
	a.count, a.err = a.count+1, errors.Join(a.err, err)
}

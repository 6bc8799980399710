package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/joblog"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

func logsCommand(cluster connection) *cobra.Command {
	var (
		node, archive string
		follow        bool
	)
	command := &cobra.Command{
		Use:   "logs [NAME]",
		Short: "Print the logs of a plan's Jobs, or pack them for support",
		Long: `Print the logs of a plan's Jobs, oldest Job first.

--archive writes a .tar.gz with the plan, its report, its events, its Jobs and
their logs, and the logs of the manager and the repo. It reads no Secret, and
leaves the credentials and the query out of every URL.`,
		Example: `  kubectl upgradeplan logs --node node-2 --follow
  kubectl upgradeplan logs --archive upgrade.tar.gz`,
		RunE: cluster.run(func(ctx context.Context, s session, args []string) error {
			packing := s.Flags().Changed("archive")
			if packing && (follow || node != "") {
				return errors.New("--archive packs every log, so it goes with neither --node nor --follow")
			}
			plan, err := s.findPlan(ctx, args)
			if err != nil {
				return err
			}
			if packing {
				return s.writeArchive(ctx, plan, archive)
			}
			printer := &logPrinter{session: s, plan: plan, node: withoutKind(node, "node", "nodes", "no"), streams: map[string]*stream{}}
			return printer.run(ctx, follow)
		}),
	}
	cluster.takesPlanName(command)
	flags := command.Flags()
	flags.StringVar(&node, "node", "", "only the Jobs that work on this node")
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing, also for new Jobs, until the plan has finished")
	flags.StringVar(&archive, "archive", "", "write a .tar.gz to this file, or to stdout for -")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("node", cluster.completing(nodeNames)))
	return command
}

// planJob is one of a plan's Jobs, with the pods that are left of it, oldest first.
type planJob struct {
	*batchv1.Job
	pods []*corev1.Pod
	// kept are the logs of its pods that are gone.
	kept []joblog.Log
}

func (j planJob) node() string {
	return cmp.Or(j.Annotations[contract.NodeAnnotation], j.Labels[foreign.SUCJobNodeLabel])
}

func (j planJob) title() string {
	return cmp.Or(j.Labels[contract.JobTypeLabel], j.Labels[contract.ComponentLabel]) + prefixed(" ", j.node())
}

// lostLog says why a Job that has run has no log, and is empty for any other.
func (j planJob) lostLog() string {
	if len(j.pods)+len(j.kept) > 0 || j.Status.Succeeded+j.Status.Failed == 0 {
		return ""
	}
	return "the pod is gone, and its log with it: a drain removes a node's finished pods"
}

// jobsOf lists the manager's Jobs and those that system-upgrade-controller ran for the plan, oldest first.
func (s session) jobsOf(ctx context.Context, plan *v1beta1.UpgradePlan) (all []planJob, _ error) {
	for _, namespace := range []string{contract.HarvesterNamespace, contract.RancherNamespace} {
		jobs, err := kube.Jobs.In(s.client, namespace).List(ctx, childrenOf(plan))
		if err != nil {
			return nil, fmt.Errorf("list the plan's Jobs: %w", err)
		}
		pods, err := kube.Pods.In(s.client, namespace).List(ctx, childrenOf(plan))
		if err != nil {
			return nil, fmt.Errorf("list the plan's pods: %w", err)
		}
		slices.SortFunc(pods, kube.ByAge)
		byJob := map[types.UID][]*corev1.Pod{}
		for _, pod := range pods {
			if owner := metav1.GetControllerOf(pod); owner != nil {
				byJob[owner.UID] = append(byJob[owner.UID], pod)
			}
		}
		var here []planJob
		for _, job := range jobs {
			// An earlier plan of the same name may have left Jobs.
			if !job.CreationTimestamp.Before(&plan.CreationTimestamp) {
				here = append(here, planJob{Job: job, pods: byJob[job.UID]})
			}
		}
		kept, err := joblog.List(ctx, s.client, namespace, plan)
		if err != nil {
			return nil, fmt.Errorf("list the plan's kept logs: %w", err)
		}
		all = append(all, withKeptLogs(here, kept)...)
	}
	slices.SortFunc(all, kube.ByAge)
	return all, nil
}

// withKeptLogs adds the logs of pods that are gone. A Job that is gone too gets an entry with no UID.
func withKeptLogs(jobs []planJob, kept []joblog.Log) []planJob {
	for _, log := range kept {
		i := slices.IndexFunc(jobs, func(job planJob) bool { return job.Name == log.Job })
		if i < 0 {
			i = len(jobs)
			jobs = append(jobs, planJob{Job: &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
				Name: log.Job, CreationTimestamp: log.Kept,
				Labels:      map[string]string{contract.ComponentLabel: log.Work},
				Annotations: map[string]string{contract.NodeAnnotation: log.Node},
			}}})
		}
		if !slices.ContainsFunc(jobs[i].pods, func(pod *corev1.Pod) bool { return pod.Name == log.Pod }) {
			jobs[i].kept = append(jobs[i].kept, log)
		}
	}
	return jobs
}

// openLog reads the log of a pod's main container.
func (s session) openLog(ctx context.Context, pod *corev1.Pod, follow bool) (io.ReadCloser, error) {
	return s.client.REST().Get().AbsPath("/api/v1").Namespace(pod.Namespace).Resource(kube.Pods.Resource).Name(pod.Name).
		SubResource("log").Param("container", pod.Spec.Containers[0].Name).Param("follow", strconv.FormatBool(follow)).Stream(ctx)
}

// podLogs has, for each pod, a function that waits for its log.
type podLogs map[*corev1.Pod]func() ([]byte, error)

// readAhead reads the pods' logs in order, several at once: a large cluster has hundreds, each from its own kubelet.
func (s session) readAhead(ctx context.Context, pods []*corev1.Pod) podLogs {
	const atOnce = 16
	logs := podLogs{}
	for _, pod := range pods {
		logs[pod] = sync.OnceValues(func() ([]byte, error) { return s.readLog(ctx, pod) })
	}
	go func() {
		var readers errgroup.Group
		readers.SetLimit(atOnce)
		for _, pod := range pods {
			readers.Go(func() error { _, err := logs[pod](); return err })
		}
	}()
	return logs
}

func podsOf(jobs []planJob) (pods []*corev1.Pod) {
	for _, job := range jobs {
		pods = append(pods, job.pods...)
	}
	return pods
}

// logPrinter prints each line of each pod's log once, however often it has to connect.
type logPrinter struct {
	session
	plan    *v1beta1.UpgradePlan
	node    string
	streams map[string]*stream
	writing sync.Mutex
}

// stream is the log of one pod. Its other fields belong to whoever has set busy.
type stream struct {
	busy     atomic.Bool
	printed  int
	complete bool
}

// unreadable reports whether the pod has no lines yet, or none any more.
func (s *stream) unreadable(pod *corev1.Pod) bool {
	return s.complete || pod.Status.Phase == corev1.PodPending
}

func (p *logPrinter) run(ctx context.Context, follow bool) error {
	if _, known := p.plan.Status.NodeUpgradeStatuses[p.node]; p.node != "" && !known {
		if nodes, err := nodeNames(ctx, p.client); err == nil && !nodes.Has(p.node) {
			return unknownNodes(sets.New(p.node), nodes)
		}
	}
	if follow {
		if err := p.follow(ctx); err != nil {
			return err
		}
	}
	jobs, err := p.jobs(ctx)
	if err == nil && len(jobs) == 0 && len(p.streams) == 0 {
		p.PrintErrln("Plan " + p.plan.Name + " has no Jobs" + prefixed(" for ", p.node) + ".")
	}
	failures := []error{err}
	logs := p.readAhead(ctx, slices.DeleteFunc(podsOf(jobs), func(pod *corev1.Pod) bool { return p.streamOf(pod).unreadable(pod) }))
	for _, job := range jobs {
		if lost := job.lostLog(); lost != "" && !follow {
			p.PrintErrf("[%s] %s\n", job.title(), lost)
		}
		for _, log := range job.kept {
			if p.streams[log.Pod] == nil {
				_ = p.print(job, strings.NewReader(log.Text), &stream{})
			}
		}
		for _, pod := range job.pods {
			if logs[pod] == nil {
				continue
			}
			if text, err := logs[pod](); err == nil {
				_ = p.print(job, bytes.NewReader(text), p.streamOf(pod))
			} else if kube.IgnoreNotFound(err) != nil {
				failures = append(failures, fmt.Errorf("read the log of pod %s: %w", pod.Name, err))
			}
		}
	}
	return errors.Join(failures...)
}

func (p *logPrinter) jobs(ctx context.Context) ([]planJob, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	jobs, err := p.jobsOf(ctx, p.plan)
	return slices.DeleteFunc(jobs, func(job planJob) bool { return p.node != "" && job.node() != p.node }), err
}

// follow prints until the plan has finished. Whatever fails is tried again at the next look.
func (p *logPrinter) follow(ctx context.Context) error {
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := p.poll(ctx, p.plan, func(plan *v1beta1.UpgradePlan, outage error) (bool, error) {
		if upgradeplan.Finished(plan) || outage != nil {
			return outage == nil, nil
		}
		jobs, _ := p.jobs(ctx)
		for _, job := range jobs {
			for _, pod := range job.pods {
				log := p.streamOf(pod)
				if !log.busy.CompareAndSwap(false, true) {
					continue
				}
				followers.Add(1)
				go func() {
					defer followers.Done()
					defer log.busy.Store(false)
					_ = p.copy(ctx, job, pod, log)
				}()
			}
		}
		return false, nil
	})
	return err
}

func (p *logPrinter) streamOf(pod *corev1.Pod) *stream {
	if p.streams[pod.Name] == nil {
		p.streams[pod.Name] = &stream{}
	}
	return p.streams[pod.Name]
}

// copy follows one pod's log.
func (p *logPrinter) copy(ctx context.Context, job planJob, pod *corev1.Pod, log *stream) error {
	if log.unreadable(pod) {
		return nil
	}
	body, err := p.openLog(ctx, pod, true)
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	defer body.Close()
	if err := p.print(job, body, log); err != nil {
		return err
	}
	log.complete = pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return nil
}

func (p *logPrinter) print(job planJob, body io.Reader, log *stream) error {
	lines := bufio.NewReader(body)
	for number := 1; ; number++ {
		line, err := lines.ReadString('\n')
		// A line that a broken connection cut short is printed when it is read again.
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if line != "" && number > log.printed {
			log.printed = number
			p.writing.Lock()
			fmt.Fprintf(p.OutOrStdout(), "[%s] %s\n", job.title(), strings.TrimSuffix(line, "\n"))
			p.writing.Unlock()
		}
		if err != nil {
			return nil
		}
	}
}

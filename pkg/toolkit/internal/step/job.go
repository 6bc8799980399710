// Package step runs a toolkit subcommand as a list of small named steps, each safe to repeat, and
// reports on the pod's Job which one is under way and what it waits for.
package step

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Settings are what the manager tells a pod through its environment.
type Settings struct {
	PlanName, UpgradeID, RepoURL string
	PlanUID                      types.UID
	// Source and Target are the Harvester versions that the upgrade goes from and to.
	Source, Target string
	// JobName and PodNamespace name the Job that gets the report. Without them there is only the log.
	PodName, PodNamespace, JobName   string
	NodeName, HostRoot, HostLauncher string
	ToolkitImage                     string
	CAPIWindow                       time.Duration
	StaleImages                      []string
	KeepOS, NoHealing                bool
}

// SettingsFrom reads the environment. The plan's name and UID and the variables listed must be set.
func SettingsFrom(getenv func(string) string, required ...string) (Settings, error) {
	var missing []string
	for _, name := range append([]string{contract.EnvPlanName, contract.EnvPlanUID}, required...) {
		if getenv(name) == "" {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return Settings{}, Permanentf("the environment lacks %s", strings.Join(missing, ", "))
	}
	settings := Settings{
		PlanName:     getenv(contract.EnvPlanName),
		PlanUID:      types.UID(getenv(contract.EnvPlanUID)),
		UpgradeID:    getenv(contract.EnvUpgradeID),
		RepoURL:      getenv(contract.EnvRepoURL),
		Source:       getenv(contract.EnvSourceVersion),
		Target:       getenv(contract.EnvTargetVersion),
		PodName:      getenv(contract.EnvPodName),
		PodNamespace: getenv(contract.EnvPodNamespace),
		JobName:      getenv(contract.EnvJobName),
		NodeName:     getenv(contract.EnvNodeName),
		HostRoot:     getenv(contract.EnvHostRoot),
		HostLauncher: getenv(contract.EnvHostLauncher),
		ToolkitImage: getenv(contract.EnvToolkitImage),
		CAPIWindow:   contract.DefaultCAPIWindow,
		StaleImages:  strings.Fields(getenv(contract.EnvStaleImages)),
		NoHealing:    getenv(contract.EnvNoHealing) == "true",
		KeepOS:       getenv(contract.EnvKeepOS) == "true",
	}
	if text := getenv(contract.EnvCAPIWindow); text != "" {
		window, err := time.ParseDuration(text)
		if err != nil || window < 0 {
			return Settings{}, Permanentf("%s is %q, which is not a duration such as 30s", contract.EnvCAPIWindow, text)
		}
		settings.CAPIWindow = window
	}
	return settings, nil
}

// Job is one run of a subcommand.
type Job struct {
	Settings
	// Config is the connection behind Client, for programs that make their own.
	Config  *rest.Config
	Client  *kube.Client
	Records record.Store
	Log     logrus.FieldLogger

	report *report
	// rehearsal is nil unless the steps are only being tried.
	rehearsal *rehearsal
}

// NewJob prepares a run.
func NewJob(config *rest.Config, settings Settings, log logrus.FieldLogger) (*Job, error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		// At client-go's default of 5 a second, requests would take longer than the work.
		config.QPS, config.Burst = 100, 200
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	job := &Job{Settings: settings, Config: config, Client: client, Records: record.NewStore(client), Log: log}
	job.report = newReport(job)
	return job, nil
}

// Plan reads the plan as it is now.
func (j *Job) Plan(ctx context.Context) (*v1beta1.UpgradePlan, error) {
	plan, err := kube.UpgradePlans.In(j.Client, "").Get(ctx, j.PlanName)
	if err != nil {
		return nil, fmt.Errorf("read UpgradePlan %s: %w", j.PlanName, err)
	}
	if plan.UID != j.PlanUID {
		return nil, fmt.Errorf("UpgradePlan %s is another of that name: %w", j.PlanName, record.ErrNotHeld)
	}
	return plan, nil
}

// Record reads the record, and returns record.ErrNotHeld unless this Job's plan holds it.
func (j *Job) Record(ctx context.Context) (*record.Record, error) {
	current, err := j.Records.LoadHeld(ctx, j.PlanUID)
	if err == nil && j.Rehearsing() {
		j.rehearsal.replay(current)
	}
	return current, err
}

// UpdateRecord changes the record, as long as this Job's plan holds it.
func (j *Job) UpdateRecord(ctx context.Context, change func(*record.Record)) error {
	if j.Rehearsing() {
		j.rehearsal.remember(change)
		return nil
	}
	_, err := j.Records.Update(ctx, j.PlanUID, change)
	return err
}

// Announce attaches an event to the plan. An event that cannot be written is only logged.
func (j *Job) Announce(ctx context.Context, source string, event kube.Event) {
	j.Log.Info(event.Message)
	plan, err := j.Plan(ctx)
	if err == nil {
		err = j.Client.Announce(ctx, plan, source, event)
	}
	if err != nil {
		j.Log.WithError(err).Warnf("Could not write event %s", event.Reason)
	}
}

// Warn reports a problem that does not stop the work. A rehearsal leaves that to the real run.
func (j *Job) Warn(reason, format string, args ...any) {
	if j.Rehearsing() {
		return
	}
	warning := contract.Warning{Reason: reason, Message: fmt.Sprintf(format, args...)}
	j.Log.Warn(warning.Message)
	j.report.warn(warning)
}

// SetReboot says what was done about rebooting, and in which boot of the host. Run does not
// succeed until the Job shows it.
func (j *Job) SetReboot(reboot contract.Reboot, bootID string) { j.report.setReboot(reboot, bootID) }

// ReportMigrations adds to the report's migrations. Of one that it has already, the first end time stays.
func (j *Job) ReportMigrations(ended []contract.Migration) { j.report.addMigrations(ended) }

// Show reports a wait that happens elsewhere, such as in another program, until done is called.
func (j *Job) Show(blocker v1beta1.Blocker) (done func()) {
	waiting := j.report.newWaiter()
	waiting.set([]v1beta1.Blocker{blocker})
	return waiting.close
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that another try cannot cure. Every other error is retried.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// Permanentf is Permanent for a new error.
func Permanentf(format string, args ...any) error { return permanent{fmt.Errorf(format, args...)} }

// IsPermanent reports whether trying again is pointless.
func IsPermanent(err error) bool {
	return errors.As(err, &permanent{}) || errors.As(err, &Finding{}) || errors.Is(err, record.ErrNotHeld)
}

// ExitCode is the process's exit code after Run gave err.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case IsPermanent(err):
		return contract.ExitPermanent
	}
	return 1
}

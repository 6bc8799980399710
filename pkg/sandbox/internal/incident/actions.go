package incident

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// fullDisk is past the kubelet's threshold for collecting images.
const fullDisk = 90

func (p *Player) act(ctx context.Context, i *Incident, action scenario.Action) error {
	action, err := expand(p, action)
	if err != nil {
		return err
	}
	err = p.do(ctx, i, action)
	switch {
	case action.Refused == "":
		return err
	case err == nil:
		return fmt.Errorf("the request went through, and should have been refused with %q", action.Refused)
	case strings.Contains(err.Error(), action.Refused):
		return nil
	}
	return err
}

func (p *Player) do(ctx context.Context, i *Incident, a scenario.Action) (err error) {
	switch {
	case a.Await != nil:
		_, err = p.meet(ctx, *a.Await)
	case a.Create != nil:
		err = p.create(ctx, i, a.Create)
	case a.Patch != nil:
		err = p.patch(ctx, *a.Patch)
	case a.Replace != nil:
		err = p.replace(ctx, *a.Replace)
	case a.Delete != nil:
		err = p.delete(ctx, *a.Delete)
	case a.Hide != nil:
		err = p.hide(ctx, i, *a.Hide)
	case a.KillPod != nil:
		err = p.kill(*a.KillPod)
	case a.RunAdvice != "":
		err = p.runAdvice(ctx, i, a.RunAdvice)
	case a.RunAdviceOnHost != nil:
		err = p.runAdviceOnHost(ctx, i, *a.RunAdviceOnHost)
	case a.AgeCertificates != "":
		machine := p.stage.Host(a.AgeCertificates)
		i.undos = append(i.undos, func(context.Context) error { return machine.IssueCertificates(host.CertificateLife) })
		err = machine.IssueCertificates(48 * time.Hour)
	case a.RollBack != nil:
		err = p.stage.RollBack(ctx, a.RollBack.Namespace, a.RollBack.Name)
	case a.AnnotatePlans != nil:
		p.stage.AnnotatePlans(a.AnnotatePlans)
	case a.Retry:
		err = p.retry(ctx)
	case a.Undo:
		err = i.undo(ctx)
	default:
		restore := p.impair(a)
		i.undos = append(i.undos, func(context.Context) error { restore(); return nil })
	}
	return err
}

// impair does the actions that need no request.
func (p *Player) impair(a scenario.Action) (restore func()) {
	switch {
	case a.HoldPods != nil:
		return p.stage.HoldPods(a.HoldPods.Node, a.HoldPods.Run, a.HoldPods.Reason, a.HoldPods.Message).Release
	case a.HoldCommand != nil:
		return p.stage.Host(a.HoldCommand.Node).Hold(a.HoldCommand.Run).Release
	case a.FailCommand != nil:
		return p.stage.Host(a.FailCommand.Node).Fail(a.FailCommand.Run)
	case a.PowerOff != "":
		return p.stage.Host(a.PowerOff).PowerOff()
	case a.BootOldOS != "":
		host := p.stage.Host(a.BootOldOS)
		host.BootOldOS(true)
		return func() { host.BootOldOS(false) }
	case a.FillDisk != "":
		host := p.stage.Host(a.FillDisk)
		usual := host.DiskUsedPercent()
		host.SetDiskUsedPercent(fullDisk)
		return func() { host.SetDiskUsedPercent(usual) }
	}
	return p.stage.HoldImport()
}

func (i *Incident) undo(ctx context.Context) error {
	for last := len(i.undos) - 1; last >= 0; last-- {
		if err := i.undos[last](ctx); err != nil {
			return err
		}
		i.undos = i.undos[:last]
	}
	return nil
}

// kill ends the newest of the pods.
func (p *Player) kill(pods scenario.Pods) error {
	for _, run := range slices.Backward(p.stage.PodRuns()) {
		if slices.Contains(run.Command, pods.Run) && (pods.Node == "" || pods.Node == run.Node) {
			return p.stage.KillPod(run.Namespace, run.Name)
		}
	}
	return errNotYet
}

func (p *Player) retry(ctx context.Context) error {
	if !p.seen.ended {
		return errNotYet
	}
	if err := p.stage.CreatePlan(ctx, fmt.Sprintf("retry-%d", p.retries+1)); err != nil {
		return err
	}
	p.retries++
	return nil
}

// expand fills in what a scenario's file cannot know.
func expand[T any](p *Player, value T) (expanded T, err error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return expanded, err
	}
	text := string(encoded)
	var checksum string
	if strings.Contains(text, "$(CHECKSUM)") {
		if checksum, err = p.stage.ISOChecksum(); err != nil {
			return expanded, err
		}
	}
	for placeholder, value := range map[string]string{"$(PLAN)": p.seen.plan.Name, "$(IMAGE)": p.seen.plan.Status.Image, "$(CHECKSUM)": checksum} {
		if value == "" && strings.Contains(text, placeholder) {
			return expanded, errNotYet
		}
		text = strings.ReplaceAll(text, placeholder, value)
	}
	return expanded, json.Unmarshal([]byte(text), &expanded)
}

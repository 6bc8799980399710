package clusterupgrade

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// helm is the Helm program of Rancher's installer image, and the chart that comes with it.
type helm struct {
	program, chart string
	// home is a private folder.
	home string
	// appliesOnServer is true from Helm 4 on.
	appliesOnServer bool
}

// helmGrace is the time that Helm gets to mark its release as failed when the pod is stopped.
const helmGrace = 10 * time.Second

// refusal is Helm's own answer, given although the API server served it well.
type refusal struct{ error }

// gaveUp reports whether a program ended with an error by itself, and not by a signal.
func gaveUp(err error) bool {
	var exit *exec.ExitError
	return errors.As(err, &exit) && exit.Exited()
}

func (h helm) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, h.program, args...)
	command.Env = os.Environ()
	for _, folder := range []string{"CACHE", "CONFIG", "DATA"} {
		command.Env = append(command.Env, "HELM_"+folder+"_HOME="+filepath.Join(h.home, "home"))
	}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = helmGrace
	return command
}

// applyFlags make the chart win over an edit by hand, as it does when the client applies it.
// Helm 4 keeps to the method of the revision that it starts from, and on the server stops at a conflict.
func (h helm) applyFlags(from *helmrelease.Content) []string {
	if !h.appliesOnServer || from.ApplyMethod != "ssa" {
		return nil
	}
	return []string{"--server-side=true", "--force-conflicts"}
}

// run calls Helm. Values go through its standard input, so that they are in no file and on no
// command line. Its output is dropped, because Rancher's notes print the bootstrap password.
func (h helm) run(ctx context.Context, job *step.Job, values map[string]any, args ...string) error {
	relay, err := startRelay(job.Config)
	if err != nil {
		return err
	}
	defer relay.stop()
	kubeconfig, err := h.writeKubeconfig(relay.address)
	if err != nil {
		return err
	}
	defer os.Remove(kubeconfig)
	command := h.command(ctx, slices.Concat(args, []string{"--kubeconfig", kubeconfig})...)
	if values != nil {
		encoded, err := json.Marshal(values)
		if err != nil {
			return err
		}
		command.Args, command.Stdin = append(command.Args, "--values", "-"), bytes.NewReader(encoded)
	}
	var complaint strings.Builder
	command.Stderr = &complaint
	if err = command.Run(); err == nil {
		return nil
	}
	said := strings.ReplaceAll(complaint.String(), relay.address, job.Config.Host)
	failure := fmt.Errorf("helm %s %s: %w: %s", args[0], args[1], err, strings.Join(strings.Fields(redact(said, values)), " "))
	if gaveUp(err) && ctx.Err() == nil && !relay.troubled.Load() {
		return refusal{failure}
	}
	return failure
}

func (h helm) writeKubeconfig(server string) (string, error) {
	const name = "upgrade"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name}},
		CurrentContext: name,
	})
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(h.home, "kubeconfig-")
	if err != nil {
		return "", err
	}
	defer file.Close()
	_, err = file.Write(content)
	return file.Name(), err
}

var (
	secretKey = regexp.MustCompile(`(?i)password|passwd|secret|token|credential|key$|^proxy$|^extraEnv$`)
	// Helm quotes the whole of a patch that the API server refused, with any Secret's data in it.
	quotedPatch = regexp.MustCompile(`Invalid value: "\{.*\}"`)
	// Helm 4 also logs its error, with another layer of quotes.
	logLine = regexp.MustCompile(`(?m)^(time=\S+ )?level=.*\n?`)
)

// redact takes the secrets among the values out of a text.
func redact(text string, values map[string]any) string {
	secrets := secretsIn(values, false)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	text = logLine.ReplaceAllString(text, "")
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		for _, form := range []string{base64.StdEncoding.EncodeToString([]byte(secret)), quoted[1 : len(quoted)-1], secret} {
			text = strings.ReplaceAll(text, form, "[redacted]")
		}
	}
	return quotedPatch.ReplaceAllString(text, "Invalid value: [redacted]")
}

func secretsIn(value any, secret bool) []string {
	var secrets []string
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			secrets = append(secrets, secretsIn(inner, secret || secretKey.MatchString(key))...)
		}
	case []any:
		for _, inner := range value {
			secrets = append(secrets, secretsIn(inner, secret)...)
		}
	case string, json.Number:
		if text := fmt.Sprint(value); secret && text != "" {
			secrets = append(secrets, text)
		}
	}
	return secrets
}

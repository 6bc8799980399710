package clusterupgrade

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// helm is the Helm program of Rancher's installer image, and the chart that comes with it.
type helm struct {
	program, chart string
	// home is a private folder.
	home string
}

// helmGrace is the time that Helm gets to mark its release as failed when the pod is stopped.
const helmGrace = 10 * time.Second

// brokenChart matches what Helm says when the chart cannot be rendered with these values.
var brokenChart = regexp.MustCompile(`execution error at|parse error|template: |values don't meet the specifications|chart requires kubeVersion`)

// run calls Helm. Values go through its standard input, so that they are in no file and on no
// command line. Its output is dropped, because Rancher's notes print the bootstrap password.
func (h helm) run(ctx context.Context, job *step.Job, values map[string]any, args ...string) error {
	relay, stop, err := startRelay(job.Config)
	if err != nil {
		return err
	}
	defer stop()
	kubeconfig, err := h.writeKubeconfig(relay)
	if err != nil {
		return err
	}
	defer os.Remove(kubeconfig)
	command := exec.CommandContext(ctx, h.program, append(args, "--kubeconfig", kubeconfig)...)
	if values != nil {
		encoded, err := json.Marshal(values)
		if err != nil {
			return err
		}
		command.Args, command.Stdin = append(command.Args, "--values", "-"), bytes.NewReader(encoded)
	}
	command.Env = os.Environ()
	for _, folder := range []string{"CACHE", "CONFIG", "DATA"} {
		command.Env = append(command.Env, "HELM_"+folder+"_HOME="+filepath.Join(h.home, "home"))
	}
	var complaint strings.Builder
	command.Stderr = &complaint
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = helmGrace
	if err := command.Run(); err != nil {
		said := strings.ReplaceAll(strings.TrimSpace(complaint.String()), relay, job.Config.Host)
		err = fmt.Errorf("helm %s %s: %w: %s", args[0], args[1], err, redact(said, values))
		if brokenChart.MatchString(complaint.String()) {
			return step.Permanent(err)
		}
		return err
	}
	return nil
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
)

// redact takes the secrets among the values out of a text.
func redact(text string, values map[string]any) string {
	secrets := secretsIn(values, false)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, base64.StdEncoding.EncodeToString([]byte(secret)), "[redacted]")
		text = strings.ReplaceAll(text, secret, "[redacted]")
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

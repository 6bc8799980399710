package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/judge"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/operator"
)

const (
	operatorName = "operator"
	operatorLog  = "operator.log"
)

// Operate plays the fault operator: it creates the plan, and returns once a plan has succeeded and
// the cluster has settled. What the operator then finds amiss is among the report's violations.
func (s *Sandbox) Operate(ctx context.Context, planName string, onAct func(what string)) error {
	opts, err := s.operatorOptions(ctx, planName, onAct)
	if err != nil {
		return fmt.Errorf("prepare the operator: %w", err)
	}
	person, err := operator.New(ctx, opts)
	if err != nil {
		return err
	}
	if err := s.CreatePlan(ctx, planName); err != nil {
		return err
	}
	if err := person.Play(ctx); err != nil {
		return err
	}
	settleErr := s.Settle(ctx)
	complaints, err := person.Complaints(ctx)
	for _, complaint := range complaints {
		s.complaints = append(s.complaints, judge.Violation{Message: "operator: " + complaint})
	}
	return errors.Join(settleErr, err)
}

func (s *Sandbox) operatorOptions(ctx context.Context, planName string, onAct func(string)) (opts operator.Options, err error) {
	// It is appended to, because the operator's programs write to it too.
	file, err := os.OpenFile(s.path(logsDir, operatorLog), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return opts, err
	}
	s.onClose(file.Close)
	logf, release := log.New(file, "", log.Ltime|log.Lmicroseconds).Printf, s.opts.Scenario.Release
	opts = operator.Options{
		Dir: s.path(workDir, operatorName), OS: release.OS, Kubernetes: release.Kubernetes, Logf: logf,
		Dice: func(turn int) *rand.Rand { return s.faults.Dice(faults.Operator, strconv.Itoa(turn)) },
		OnAct: func(what string) {
			logf("ACT %s", what)
			s.faults.Strike(faults.Operator, "%s", what)
			onAct(what)
		},
	}
	// At the usual pace the budget would be spent before the first VM is stopped.
	if slices.Contains(s.opts.Faults, faults.CrashEveryWrite) {
		opts.Slowness = 5
	}
	for _, node := range s.opts.Scenario.Nodes {
		opts.Nodes = append(opts.Nodes, node.Name)
	}
	if opts.Plan, err = s.newPlan(planName); err != nil {
		return opts, err
	}
	token, err := s.admitOperator(ctx)
	if err != nil {
		return opts, err
	}
	// kubectl and the plugin find it there.
	if err := s.front.WriteKubeconfig(filepath.Join(opts.Dir, ".kube", "config"), "", token); err != nil {
		return opts, err
	}
	if opts.Run, err = s.operatorShell(opts.Dir, file.Name()); err != nil {
		return opts, err
	}
	config := s.front.Config(token)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if opts.Client, err = kubernetes.NewForConfig(config); err != nil {
		return opts, err
	}
	opts.Dynamic, err = dynamic.NewForConfig(config)
	return opts, err
}

// admitOperator makes an administrator of its own, and gives its token.
func (s *Sandbox) admitOperator(ctx context.Context) (string, error) {
	const validity = 24 * time.Hour
	accounts, name := s.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault), metav1.ObjectMeta{Name: operatorName}
	if _, err := s.client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: operatorName}},
	}, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	if _, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: name}, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	request, err := accounts.CreateToken(ctx, operatorName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(validity.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}

// operatorShell runs kubectl and the plugin in the operator's home.
func (s *Sandbox) operatorShell(home, log string) (func(context.Context, string, ...string) error, error) {
	kubectl, kubectlErr := controlplane.FindProgram("kubectl")
	plugin, pluginErr := exec.LookPath(filepath.Join(s.opts.BinDir, operator.Plugin))
	paths := map[string]string{"kubectl": kubectl, operator.Plugin: plugin}
	return func(ctx context.Context, program string, args ...string) error {
		client, err := process.Start(process.Spec{Path: paths[program], Args: args, Dir: home, Log: log, Env: []string{"HOME=" + home}})
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, client.Kill)()
		if code := client.ExitCode(); code != 0 {
			return fmt.Errorf("%s %s: exit code %d", program, strings.Join(args, " "), code)
		}
		return nil
	}, errors.Join(kubectlErr, pluginErr)
}

// Package controlplane runs a real etcd, kube-apiserver and, on request,
// kube-controller-manager and kube-scheduler on this machine, for tests and for the sandbox.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

const (
	// etcd listens on sockets in its working directory, so that no other user
	// of the machine can reach it. It wants their names shaped as host:port.
	etcdClientSocket = "etcd:0"
	etcdPeerSocket   = "etcd:1"
	etcdData         = "etcd-data"

	startTimeout = 5 * time.Minute
	portAttempts = 3
)

// controllers are those that workloads, quotas, drains and deletions need. Node
// lifecycle would evict pods from nodes that send no heartbeat, and the
// endpoint controllers cannot publish loopback addresses.
var controllers = []string{
	"clusterrole-aggregation", "daemonset", "deployment", "disruption", "garbagecollector",
	"job", "namespace", "replicaset", "resourcequota", "serviceaccount", "ttl-after-finished",
}

// Options says what to start and where.
type Options struct {
	// Dir receives the data, credentials and logs. When it is empty, a
	// temporary folder is used and Stop removes it.
	Dir string
	// ControllerManager also starts kube-controller-manager.
	ControllerManager bool
	// Scheduler also starts kube-scheduler.
	Scheduler bool
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	options     Options
	ownsDir     bool
	credentials *credentials
	address     string
	serviceCIDR string

	mu                                            sync.Mutex
	stopped                                       bool
	etcd, apiServer, controllerManager, scheduler *program
}

// Start returns once the API server is ready. The context bounds the start
// only: the programs run until Stop is called or this process ends.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	c := &ControlPlane{
		options: options,
		// A range of its own keeps the Services of parallel control planes apart.
		serviceCIDR: fmt.Sprintf("127.%d.%d.0/24", 128+rand.IntN(127), rand.IntN(256)),
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Config returns an administrator's configuration, with a bearer token and no rate limit.
func (c *ControlPlane) Config() *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.address,
		BearerToken:     c.credentials.adminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.certificate},
		QPS:             -1,
	}
}

// Kubeconfig returns the path of a file that holds Config.
func (c *ControlPlane) Kubeconfig() string {
	return filepath.Join(c.options.Dir, "admin.kubeconfig")
}

// ServiceCIDR returns the range of cluster IPs, which lies inside 127.128.0.0/9.
func (c *ControlPlane) ServiceCIDR() string {
	return c.serviceCIDR
}

// RestartAPIServer kills the API server, starts it on the same address and waits until it is ready.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errors.New("the control plane is stopped")
	}
	c.apiServer.kill()
	return c.startAPIServer(ctx)
}

// StartControllerManager starts kube-controller-manager, or starts it afresh.
// Its garbage collector looks for new kinds only every 30 seconds, so a caller
// that installs CRDs can use this to have them collected at once.
func (c *ControlPlane) StartControllerManager() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errors.New("the control plane is stopped")
	}
	c.controllerManager.kill()
	var err error
	c.controllerManager, err = startProgram(c.options.Dir, "kube-controller-manager",
		"--kubeconfig="+c.Kubeconfig(),
		"--controllers="+strings.Join(controllers, ","),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	)
	return err
}

// Stop ends all the programs and discards the cluster, but not the logs in Dir. It is safe to call more than once.
func (c *ControlPlane) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.stopped = true
	c.scheduler.kill()
	c.controllerManager.kill()
	c.apiServer.kill()
	c.etcd.kill()
	if c.ownsDir {
		return os.RemoveAll(c.options.Dir)
	}
	if c.etcd == nil {
		return nil
	}
	return c.removeData()
}

// removeData frees the 130 MB that etcd sets aside. Every start is a new cluster.
func (c *ControlPlane) removeData() error {
	var errs []error
	for _, name := range []string{etcdData, etcdClientSocket, etcdPeerSocket} {
		errs = append(errs, os.RemoveAll(filepath.Join(c.options.Dir, name)))
	}
	return errors.Join(errs...)
}

func (c *ControlPlane) start(ctx context.Context) (err error) {
	if err := c.prepareDir(); err != nil {
		return err
	}
	if c.credentials, err = writeCredentials(c.options.Dir); err != nil {
		return fmt.Errorf("write the control plane's credentials: %w", err)
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	for range portAttempts {
		if c.address, err = freeAddress(); err != nil {
			return err
		}
		// Another process can take the port before the API server binds it.
		if err = c.startAPIServer(ctx); err == nil || !strings.Contains(err.Error(), "address already in use") {
			break
		}
	}
	if err != nil {
		return err
	}
	if err := writeKubeconfig(c.Kubeconfig(), c.Config()); err != nil {
		return err
	}
	if c.options.Scheduler {
		if err := c.startScheduler(); err != nil {
			return err
		}
	}
	if c.options.ControllerManager {
		return c.StartControllerManager()
	}
	return nil
}

func (c *ControlPlane) prepareDir() (err error) {
	if c.options.Dir == "" {
		c.options.Dir, err = os.MkdirTemp("", "controlplane-")
		c.ownsDir = err == nil
		return err
	}
	if c.options.Dir, err = filepath.Abs(c.options.Dir); err != nil {
		return err
	}
	return os.MkdirAll(c.options.Dir, 0o700)
}

func (c *ControlPlane) startEtcd(ctx context.Context) (err error) {
	if err := c.removeData(); err != nil {
		return err
	}
	c.etcd, err = startProgram(c.options.Dir, "etcd",
		"--data-dir="+etcdData,
		"--listen-client-urls=unix://"+etcdClientSocket,
		"--advertise-client-urls=unix://"+etcdClientSocket,
		"--listen-peer-urls=unix://"+etcdPeerSocket,
		"--initial-advertise-peer-urls=unix://"+etcdPeerSocket,
		"--initial-cluster=default=unix://"+etcdPeerSocket,
		"--heartbeat-interval=50",
		"--election-timeout=250",
		"--unsafe-no-fsync",
		"--logger=zap",
		"--log-level=error",
	)
	if err != nil {
		return err
	}
	return c.etcd.waitUntil(ctx, func(context.Context) error {
		_, err := os.Stat(filepath.Join(c.options.Dir, etcdClientSocket))
		return err
	})
}

func (c *ControlPlane) startAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.address)
	if err != nil {
		return err
	}
	// These plugins leave a taint or a finalizer for controllers that do not run here.
	disabled := "TaintNodesByCondition,StorageObjectInUseProtection"
	if !c.options.ControllerManager {
		disabled += ",ServiceAccount"
	}
	c.apiServer, err = startProgram(c.options.Dir, "kube-apiserver",
		"--etcd-servers=unix://"+etcdClientSocket,
		"--bind-address="+host,
		"--advertise-address="+host,
		"--secure-port="+port,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range="+c.serviceCIDR,
		"--tls-cert-file="+certificateFile,
		"--tls-private-key-file="+servingKeyFile,
		"--token-auth-file="+tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+signingKeyFile,
		"--service-account-signing-key-file="+signingKeyFile,
		"--disable-admission-plugins="+disabled,
		"--allow-privileged=true",
		"--enable-priority-and-fairness=false",
		"--profiling=false",
	)
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(c.Config())
	if err != nil {
		return err
	}
	return c.apiServer.waitUntil(ctx, func(ctx context.Context) error {
		for _, path := range []string{"/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"} {
			if err := client.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error(); err != nil {
				return err
			}
		}
		return nil
	})
}

// freeAddress picks a port below the range that the kernel gives to outgoing
// connections, so that it is still free after a restart.
func freeAddress() (string, error) {
	var err error
	for range 100 {
		var listener net.Listener
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(20000+rand.IntN(12000)))
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

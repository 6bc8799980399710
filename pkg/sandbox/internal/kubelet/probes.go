package kubelet

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// fastProbe replaces a probe's delay and period until it first passes.
	fastProbe = 100 * time.Millisecond
	// probeTimeout replaces a probe's own, so that a busy machine kills no healthy process.
	probeTimeout = 30 * time.Second
)

var probeClient = &http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

// startProbes keeps the container's readiness up to date, and calls kill when it is found dead.
func (c *container) startProbes(kill func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var probing sync.WaitGroup
	start := func(probe func()) {
		probing.Add(1)
		go func() {
			defer probing.Done()
			probe()
		}()
	}
	start(func() {
		if !c.awaitStartup(ctx) {
			kill()
			return
		}
		if probe := c.spec.LivenessProbe; probe != nil {
			start(func() {
				if sleep(ctx, seconds(probe.InitialDelaySeconds)) && c.awaitFailure(ctx, probe) {
					kill()
				}
			})
		}
		c.trackReadiness(ctx)
	})
	return func() {
		cancel()
		probing.Wait()
	}
}

func (c *container) awaitStartup(ctx context.Context) bool {
	probe := c.spec.StartupProbe
	if probe == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, seconds(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.FailureThreshold))
	defer cancel()
	return c.awaitSuccess(ctx, probe)
}

func (c *container) trackReadiness(ctx context.Context) {
	probe := c.spec.ReadinessProbe
	for probe == nil || c.awaitSuccess(ctx, probe) {
		c.w.change(func() { c.status.Ready = !c.init })
		if probe == nil || !c.awaitFailure(ctx, probe) {
			return
		}
		c.w.change(func() { c.status.Ready = false })
	}
}

func (c *container) awaitSuccess(ctx context.Context, probe *corev1.Probe) bool {
	for !c.passes(ctx, probe) {
		if !sleep(ctx, fastProbe) {
			return false
		}
	}
	return true
}

func (c *container) awaitFailure(ctx context.Context, probe *corev1.Probe) bool {
	for failures := int32(0); failures < probe.FailureThreshold; {
		if !sleep(ctx, seconds(probe.PeriodSeconds)) {
			return false
		}
		if failures++; c.passes(ctx, probe) {
			failures = 0
		}
	}
	return ctx.Err() == nil
}

// passes runs a probe once. Only plain HTTP probes of the pod's own address can pass.
func (c *container) passes(ctx context.Context, probe *corev1.Probe) bool {
	get := probe.HTTPGet
	if get == nil || get.Scheme != corev1.URISchemeHTTP || get.Host != "" {
		return false
	}
	port, ok := containerPort(get.Port, c.spec)
	if !ok {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(c.w.ip, port)+"/"+strings.TrimPrefix(get.Path, "/"), nil)
	if err != nil {
		return false
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}

// containerPort resolves a port that may be given by name.
func containerPort(port intstr.IntOrString, containers ...corev1.Container) (string, bool) {
	if port.Type == intstr.Int {
		return port.String(), true
	}
	for _, container := range containers {
		for _, declared := range container.Ports {
			if declared.Name == port.StrVal {
				return strconv.Itoa(int(declared.ContainerPort)), true
			}
		}
	}
	return "", false
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

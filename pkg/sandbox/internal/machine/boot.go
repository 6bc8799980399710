package machine

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
)

const (
	// Both are far more than a busy machine needs.
	bootLimit   = 10 * time.Minute
	glanceLimit = time.Minute

	// Most of these spare the emulator. Without random addresses it translates a library once, not for every process.
	kernelArgs = "console=ttyS0 quiet panic=-1 norandmaps mitigations=off init_on_alloc=0 no_timer_check tsc=reliable " +
		"systemd.unit=guest.target systemd.mask=timers.target"
	prompt = "(qemu) "
)

// boot is one run of QEMU, which ends when the guest reboots.
type boot struct {
	id               string
	qemu             *process.Process
	cut              atomic.Bool
	console, monitor *channel
	// forwards are the loopback addresses of the guest's. The monitor's lock guards them.
	forwards map[string]string
}

// channel is a socket of QEMU's on which each line gets one answer.
type channel struct {
	sync.Mutex
	conn    net.Conn
	answers *bufio.Reader
}

func (m *Machine) powerOn(ctx context.Context) (*boot, error) {
	qemu, err := exec.LookPath("qemu-system-x86_64")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, bootLimit)
	defer cancel()
	var listeners [2]net.Listener
	for i, name := range []string{"shell", "monitor"} {
		if listeners[i], err = net.Listen("unix", filepath.Join(m.opts.Dir, name)); err != nil {
			return nil, err
		}
		defer listeners[i].Close()
	}
	// The guest reaches nothing but what is forwarded here.
	network := "user,id=net,restrict=on,ipv6=off"
	for port, server := range m.gateway.servers {
		network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:parts/busybox nc %s", gatewayIP, port, strings.Replace(server.Listener.Addr().String(), ":", " ", 1))
	}
	args := append(strings.Fields(`-nodefaults -no-user-config -display none -no-reboot -accel tcg -m 4096
		-kernel parts/vmlinuz -initrd parts/initrd -device virtio-net-pci,netdev=net,romfile= -device virtio-serial
		-drive file=state.img,format=raw,if=virtio,cache=unsafe -drive file=oem.img,format=raw,if=virtio,cache=unsafe
		-drive file=persistent.img,format=raw,if=virtio,cache=unsafe -serial chardev:kernel -device virtconsole,chardev=journal
		-chardev socket,id=shell,path=shell -device virtserialport,chardev=shell,nr=1 -monitor unix:monitor`),
		"-append", kernelArgs, "-netdev", network, "-chardev", "file,id=kernel,append=on,path=/dev/stdout", "-chardev", "file,id=journal,append=on,path=/dev/stdout")
	b := &boot{forwards: map[string]string{}}
	if b.qemu, err = process.Start(process.Spec{Path: qemu, Args: args, Dir: m.opts.Dir, Log: m.opts.Log}); err != nil {
		return nil, err
	}
	// Whatever is waited for below fails once QEMU has ended.
	defer context.AfterFunc(ctx, b.qemu.Kill)()
	go func() {
		<-b.qemu.Done()
		_, _ = listeners[0].Close(), listeners[1].Close()
	}()
	if b.console, err = accept(listeners[0]); err == nil {
		b.monitor, err = accept(listeners[1])
	}
	if err == nil {
		_, err = b.monitor.readUntil(prompt)
	}
	if err == nil {
		b.id, err = b.console.readUntil("\n")
	}
	if err != nil {
		b.close()
		return nil, fmt.Errorf("the guest does not boot: %w\n%s", errors.Join(err, ctx.Err()), tail(m.Log()))
	}
	return b, nil
}

func accept(listener net.Listener) (*channel, error) {
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	return &channel{conn: conn, answers: bufio.NewReader(conn)}, nil
}

func (b *boot) close() {
	b.qemu.Kill()
	for _, c := range []*channel{b.console, b.monitor} {
		if c != nil {
			_ = c.conn.Close()
		}
	}
}

func (c *channel) readUntil(end string) (answer string, _ error) {
	for !strings.HasSuffix(answer, end) {
		more, err := c.answers.ReadString(end[len(end)-1])
		if answer += more; err != nil {
			return "", err
		}
	}
	return strings.TrimSuffix(answer, end), nil
}

func (c *channel) ask(line, end string) (string, error) {
	if _, err := fmt.Fprintln(c.conn, line); err != nil {
		return "", err
	}
	return c.readUntil(end)
}

func (b *boot) shell(ctx context.Context, script string) (string, error) {
	var answer string
	asked := make(chan error, 1)
	// The answer is read even if nobody waits for it, or the next script would get it.
	go func() {
		b.console.Lock()
		defer b.console.Unlock()
		var err error
		answer, err = b.console.ask(base64.StdEncoding.EncodeToString([]byte(script)), "\n")
		asked <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-asked:
		if err != nil {
			return "", fmt.Errorf("the guest is down: %w", err)
		}
	}
	code, encoded, _ := strings.Cut(answer, " ")
	output, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && code != "0" {
		err = fmt.Errorf("in the guest, %q exited with %s: %s", script, code, output)
	}
	return string(output), err
}

func (b *boot) forward(address string) (local string, err error) {
	b.monitor.Lock()
	defer b.monitor.Unlock()
	// Another process can take a port before QEMU does.
	for b.forwards[address] == "" {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		local, _ = probe.Addr().String(), probe.Close()
		answer, err := b.monitor.ask(fmt.Sprintf("hostfwd_add tcp:%s-%s", local, address), prompt)
		if err != nil {
			return "", fmt.Errorf("the guest is down: %w", err)
		}
		if !strings.Contains(answer, "Could not set up") {
			b.forwards[address] = local
		}
	}
	return b.forwards[address], nil
}

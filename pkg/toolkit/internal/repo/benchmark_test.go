package repo

import (
	"bufio"
	"crypto/sha512"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testiso"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

const (
	benchClients = 8
	benchRounds  = 9
	mebibyte     = 1 << 20
)

// nginxConfig has the settings of Debian's nginx.conf that bear on speed, and no access log.
const nginxConfig = `daemon off;
user %[4]s;
worker_processes auto;
pid %[1]s/nginx.pid;
events {}
http {
  sendfile on;
  tcp_nopush on;
  access_log off;
  default_type application/octet-stream;
  client_body_temp_path %[1]s/body;
  proxy_temp_path %[1]s/proxy;
  fastcgi_temp_path %[1]s/fastcgi;
  uwsgi_temp_path %[1]s/uwsgi;
  scgi_temp_path %[1]s/scgi;
  server { listen %[3]s; root %[2]s; }
}
`

// payload is a file that the clients fetch.
type payload struct {
	name string
	size int64
	crc  uint32
}

// BenchmarkRepoAgainstNginx has 8 clients fetch the same files from the repo's process and from
// nginx, over loopback and from the page cache. It gives the medians of alternating rounds, and the
// repo's peak memory for an ISO of 16 MiB and for one of 1 GiB.
func BenchmarkRepoAgainstNginx(b *testing.B) {
	testenv.Program(b, "xorriso")
	nginxProgram, toolkit := testenv.Program(b, "nginx"), filepath.Join(testenv.Binaries(b), contract.ToolkitProgram)
	smallDir, smallFiles := payloadTree(b, 8, 4, 2, 2)
	dir, files := payloadTree(b, 512, 256, 128, 128)
	small, large := startRepo(b, toolkit, testiso.Xorriso(b, smallDir)), startRepo(b, toolkit, testiso.Xorriso(b, dir))
	nginx := startNginx(b, nginxProgram, dir)
	syscall.Sync()
	// These check every byte and fill the page cache. Timed rounds check only lengths, or they would time the checksum.
	fetchAll(b, small.url, smallFiles, true)
	fetchAll(b, large.url, files, true)
	fetchAll(b, nginx.url, files, true)

	var ours, theirs []float64
	for b.Loop() {
		for range benchRounds {
			ours = append(ours, fetchAll(b, large.url, files, false))
			theirs = append(theirs, fetchAll(b, nginx.url, files, false))
			fetchAll(b, small.url, smallFiles, false)
		}
	}
	b.Logf("MiB/s by round: repo %.0f, nginx %.0f", ours, theirs)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "repo-MiB/s")
	b.ReportMetric(median(theirs), "nginx-MiB/s")
	b.ReportMetric(median(ours)/median(theirs), "x-nginx")
	b.ReportMetric(small.peakRSSMiB(b), "small-iso-rss-MiB")
	b.ReportMetric(large.peakRSSMiB(b), "large-iso-rss-MiB")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// payloadTree makes a release with files of random bytes added.
func payloadTree(b *testing.B, sizesMiB ...int64) (dir string, files []payload) {
	dir = b.TempDir()
	fixture.Release("v1.8.0").WriteTo(b, dir)
	random := rand.NewChaCha8([32]byte{})
	for i, size := range sizesMiB {
		name := fmt.Sprintf("images-%d.tar.zst", i)
		file, err := os.Create(filepath.Join(dir, name))
		require.NoError(b, err)
		sum := crc32.NewIEEE()
		_, err = io.CopyN(io.MultiWriter(file, sum), random, size*mebibyte)
		require.NoError(b, err)
		require.NoError(b, file.Close())
		files = append(files, payload{name: name, size: size * mebibyte, crc: sum.Sum32()})
	}
	return dir, files
}

// fetchAll has every client fetch every file, each beginning with another, and gives their total MiB/s.
func fetchAll(b *testing.B, url string, files []payload, verify bool) float64 {
	var clients errgroup.Group
	var total int64
	began := time.Now()
	for first := range benchClients {
		for _, file := range files {
			total += file.size
		}
		clients.Go(func() error {
			client, buffer := &http.Client{Transport: &http.Transport{}}, make([]byte, 256<<10)
			defer client.CloseIdleConnections()
			for i := range files {
				if err := files[(first+i)%len(files)].fetch(client, url, buffer, verify); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, clients.Wait())
	return float64(total) / mebibyte / time.Since(began).Seconds()
}

func (p payload) fetch(client *http.Client, url string, buffer []byte, verify bool) error {
	response, err := client.Get(url + "/" + p.name)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	sum := crc32.NewIEEE()
	// Bare, io.Discard would read in small pieces of its own and become the bottleneck.
	var sink io.Writer = struct{ io.Writer }{io.Discard}
	if verify {
		sink = sum
	}
	received, err := io.CopyBuffer(sink, response.Body, buffer)
	if err == nil && (response.StatusCode != http.StatusOK || received != p.size || verify && sum.Sum32() != p.crc) {
		err = fmt.Errorf("%s/%s is not the file: %s, %d of %d bytes", url, p.name, response.Status, received, p.size)
	}
	return err
}

// webServer is a process that serves files below a URL.
type webServer struct {
	url string
	pid int
}

// startRepo gives the ISO's checksum, so that the peak of memory covers its check too.
func startRepo(b *testing.B, toolkit, iso string) webServer {
	file, err := os.Open(iso)
	require.NoError(b, err)
	defer file.Close()
	sum := sha512.New()
	_, err = io.Copy(sum, bufio.NewReaderSize(file, mebibyte))
	require.NoError(b, err)
	address := freeAddress(b)
	return start(b, "http://"+address+contract.RepoFilesPath,
		exec.Command(toolkit, "repo", "--log-level=warn", "--iso="+iso, "--listen="+address, fmt.Sprintf("--checksum=%x", sum.Sum(nil))))
}

func startNginx(b *testing.B, program, root string) webServer {
	prefix, address := b.TempDir(), freeAddress(b)
	// Under root, nginx would else give its workers a user who cannot enter the test's folders.
	self, err := user.Current()
	require.NoError(b, err)
	fixture.Files{"nginx.conf": fmt.Sprintf(nginxConfig, prefix, root, address, self.Username)}.WriteTo(b, prefix)
	return start(b, "http://"+address, exec.Command(program, "-p", prefix, "-c", filepath.Join(prefix, "nginx.conf"), "-e", "stderr"))
}

func freeAddress(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer listener.Close()
	return listener.Addr().String()
}

func start(b *testing.B, url string, process *exec.Cmd) webServer {
	process.Stderr = os.Stderr
	// SIGTERM and not SIGKILL, so that nginx takes its workers with it.
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	require.NoError(b, process.Start())
	b.Cleanup(func() {
		_ = process.Process.Signal(syscall.SIGTERM)
		_ = process.Wait()
	})
	require.Eventually(b, func() bool {
		response, err := http.Head(url + "/rootfs.squashfs")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, 2*time.Minute, 20*time.Millisecond, "%s does not serve its files", process.Path)
	return webServer{url: url, pid: process.Process.Pid}
}

func (s webServer) peakRSSMiB(b *testing.B) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	require.NoError(b, err)
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	require.NotNil(b, match)
	kibibytes, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(b, err)
	return kibibytes / 1024
}

package node

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
)

var inspect subcommand = (*Work).Inspect

func certificate(t *testing.T, days int, authority bool) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, days), BasicConstraintsValid: true, IsCA: authority}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// freeState leaves so many MiB of an 8 GiB state partition. The OS and each image take 2 GiB.
func (r *rig) freeState(mebibytes int) {
	r.host.Play("stat", fmt.Sprintf("echo 1048576 7987 %d; exit", mebibytes))
}

func (r *rig) filesOutsideTheWorkFolder() fixture.Files {
	files := r.host.Files()
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, workDir+"/") })
	return files
}

func TestInspectingAFitHostChangesNothing(t *testing.T) {
	r := newRig(t, "v1.8.2", "v1.9.0", fixture.Release("v1.9.0"))
	r.host.Put(fixture.Files{
		stateDir + "/state.yaml": "state: {}", stateDir + "/cOS/transition.img": "half",
		tlsDir + "/client-admin.crt": certificate(t, 8, false), tlsDir + "/client-admin.key": "no certificate",
	})
	before := r.filesOutsideTheWorkFolder()
	r.run(inspect, inspect)
	assert.Equal(t, before, r.filesOutsideTheWorkFolder())
	assert.Empty(t, r.report().Reboot)
	assert.Zero(t, r.repo.Fetches()[bundle.RootFSFile])
	for _, command := range r.host.Commands("") {
		assert.Regexp(t, `^(stat|du|nproc|blkid|elemental version|systemctl show|ctr .* ls|crictl .* ps|grub2-editenv `+workDir+`/)`, command)
	}
	assert.Contains(t, fmt.Sprint(r.report().Warnings), "try-ctr", "a ctr that fails costs only the cleanup")

	r.run(postDrain)
	assert.NotContains(t, r.files(), stateDir+"/cOS/transition.img")
}

func TestInspectionReportsEverythingAtOnce(t *testing.T) {
	const maxPods, charts = "/etc/rancher/rke2/config.yaml.d/99-max-pods.yaml", "/etc/rancher/rke2/config.yaml.d/40-disable-charts.yaml"
	r := usualRig(t)
	r.freeState(3900)
	r.host.Play("elemental", `echo "version 'GLIBC_2.39' not found" >&2; exit 1`)
	r.host.Play("systemctl", "echo masked; exit")
	r.host.Play("crictl", "echo garbled; exit")
	r.host.Play("grub2-editenv", `[ "$2" != set ] || { echo 'error: environment block too small.' >&2; exit 1; }`)
	r.host.Put(fixture.Files{
		maxPods: "kubelet-arg: [", charts: "- no mapping", "/oem/harvester.config": "os: [", "/oem/91_cleanup_kubelet.yaml/file": "",
		tlsDir + "/kube-scheduler/kube-scheduler.crt": certificate(t, -1, false), tlsDir + "/server-ca.crt": certificate(t, 3, true),
	})
	for _, program := range []string{"fallocate", "reboot", "rsync"} {
		require.NoError(t, os.Remove(r.host.Root+"/usr/bin/"+program))
	}
	before := r.filesOutsideTheWorkFolder()
	r.failure(inspect)
	assert.Equal(t, before, r.filesOutsideTheWorkFolder())

	remedies := map[string]string{
		"COS_STATE has 3.81 GiB free of 7.80 GiB, and writing the new OS takes 4.40 GiB": "rm " + stateDir + "/cOS/passive.img",
		"GLIBC_2.39":                          "built-in upgrade",
		"kube-scheduler/kube-scheduler.crt":   "rotateCertificates.generation",
		"server-ca.crt":                       "rotate-ca",
		`load state is "masked"`:              "systemctl unmask",
		"cannot edit " + maxPods:              "kubelet-arg is a list",
		"cannot edit " + charts:               "disable is a list",
		"/oem/harvester.config is not valid":  "correct the YAML",
		"read /oem/91_cleanup_kubelet.yaml: ": "make /oem/91_cleanup_kubelet.yaml",
		"/oem/grubenv has no room":            ">>/oem/grubenv",
		"ps -a -o json: its output cannot be": "repair crictl",
		"needs program fallocate":             "part of Harvester's OS",
		"needs program reboot":                "part of Harvester's OS",
		"needs program rsync":                 "part of Harvester's OS",
	}
	for _, finding := range r.report().Findings {
		assert.Equal(t, kube.Nodes.Ref("", r.settings.NodeName), finding.Object)
		before := len(remedies)
		maps.DeleteFunc(remedies, func(message, remedy string) bool {
			return strings.Contains(finding.Message, message) && strings.Contains(finding.Remedy, remedy)
		})
		assert.Len(t, remedies, before-1, "%+v", finding)
	}
	assert.Empty(t, remedies)
}

func TestAFaultThatManyStepsMeetIsOneFinding(t *testing.T) {
	r := usualRig(t)
	r.host.Put(fixture.Files{osupgrade.MarkerFile: "garbled"})
	r.failure(inspect)
	assert.Len(t, r.report().Findings, 1)
}

func TestTheStatePartitionIsMeasuredAgainstTheOS(t *testing.T) {
	for name, test := range map[string]struct {
		free   int
		files  fixture.Files
		remedy string
	}{
		"room for this OS, though not for the largest": {free: 5600},
		"what a killed elemental left counts as free":  {free: 2600, files: fixture.Files{stateDir + "/cOS/transition.img": ""}},
		"the fallback image would make room":           {free: 3900, remedy: "rm " + stateDir + "/cOS/passive.img"},
		"the fallback image would not be enough":       {free: 2000, remedy: "install it again"},
		"the host runs the fallback image":             {free: 3900, files: fixture.Files{"/run/cos/passive_mode": "1"}, remedy: "install it again"},
	} {
		t.Run(name, func(t *testing.T) {
			r := usualRig(t)
			r.usedPercent = 84
			r.freeState(test.free)
			r.host.Put(test.files)
			if test.remedy == "" {
				r.run(inspect)
			} else {
				assert.Contains(t, r.failure(inspect), "COS_STATE")
				assert.Contains(t, r.report().Findings[0].Remedy, test.remedy)
			}
			assert.NotContains(t, r.files(), workDir+"/"+bundle.RootFSFile, "the disk has no room to keep it")
		})
	}
}

func TestAStatePartitionThatHasFilledSinceIsNotWritten(t *testing.T) {
	for _, of := range []subcommand{postDrain, singleNode} {
		r := usualRig(t)
		r.run(inspect)
		r.freeState(3900)
		assert.Contains(t, r.failure(of), "COS_STATE")
		assert.Empty(t, r.host.Commands("elemental upgrade"))
	}
}

func TestTheManagerSetsTheCertificateWindow(t *testing.T) {
	r := usualRig(t)
	r.host.Put(fixture.Files{tlsDir + "/etcd/peer-server-client.crt": certificate(t, 3, false)})
	assert.Contains(t, r.failure(inspect), "7 more days: etcd/peer-server-client.crt")
	t.Setenv(contract.EnvCertificateDays, "2")
	r.run(inspect)
}

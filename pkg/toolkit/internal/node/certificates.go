package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const tlsDir = "/var/lib/rancher/rke2/server/tls"

// certificateDirs hold what a server uses. No restart renews the certificates in the last two, and
// Rancher, whose probes need them, would wait for ever with the node drained.
var certificateDirs = []string{tlsDir, tlsDir + "/etcd", tlsDir + "/kube-controller-manager", tlsDir + "/kube-scheduler"}

func (w *Work) checkCertificates(context.Context, *step.Job) error {
	days, err := strconv.Atoi(os.Getenv(contract.EnvCertificateDays))
	if err != nil {
		days, _ = options.CertificateDays(&metav1.ObjectMeta{})
	}
	deadline := time.Now().AddDate(0, 0, days)
	var issued, authorities []string
	for _, dir := range certificateDirs {
		names, err := w.host.List(dir)
		if err != nil {
			return err
		}
		for _, name := range names {
			if path.Ext(name) != ".crt" {
				continue
			}
			content, err := w.host.Read(path.Join(dir, name))
			if err != nil {
				return err
			}
			name = strings.TrimPrefix(path.Join(dir, name), tlsDir+"/")
			// The rest of a file is its chain, which has files of its own.
			switch chain, err := cert.ParseCertsPEM(content); {
			case err != nil:
				issued = append(issued, name+" (unreadable)")
			case chain[0].NotAfter.After(deadline):
			case chain[0].IsCA:
				authorities = append(authorities, name+" ("+chain[0].NotAfter.UTC().Format(time.DateOnly)+")")
			default:
				issued = append(issued, name+" ("+chain[0].NotAfter.UTC().Format(time.DateOnly)+")")
			}
		}
	}
	finding := func(names []string, remedy string) error {
		if names == nil {
			return nil
		}
		return step.Finding{
			Message: fmt.Sprintf("RKE2's certificates in %s are not valid for %d more days: %s", tlsDir, days, strings.Join(names, ", ")),
			Remedy:  fmt.Sprintf("%s; if none has expired, annotation %s on the plan can ask for fewer days", remedy, options.CertificateWindow.Key),
		}
	}
	return errors.Join(
		finding(issued, foreign.RotateCertificates+"; a file that this does not renew is not in use, so move it out of that folder"),
		finding(authorities, "renew the cluster's authorities with rke2 certificate rotate-ca, as RKE2's manual describes"),
	)
}

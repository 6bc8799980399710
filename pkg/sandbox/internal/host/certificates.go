package host

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"
)

// CertificateLife is how long RKE2's certificates are valid.
const CertificateLife = 365 * 24 * time.Hour

// IssueCertificates gives a server new certificates. Those of kube-controller-manager and
// kube-scheduler, which RKE2 does not renew when it starts, have only so long left.
func (h *Host) IssueCertificates(left time.Duration) error {
	if !h.opts.Server {
		return nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	const authority = "server-ca"
	files := map[string]string{}
	for name, life := range map[string]time.Duration{
		authority: 10 * CertificateLife, "serving-kube-apiserver": CertificateLife, "etcd/server-client": CertificateLife,
		"kube-controller-manager/kube-controller-manager": left, "kube-scheduler/kube-scheduler": left,
	} {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(life), BasicConstraintsValid: true, IsCA: name == authority,
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		if err != nil {
			return err
		}
		files[rke2Dir+"/server/tls/"+name+".crt"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return h.writeFiles(0o644, files)
}

package foreign

// RotateCertificates is how an operator renews RKE2's certificates on all nodes. Harvester's setting
// auto-rotate-rke2-certs does the same, but only when the API server's own certificate is due.
const RotateCertificates = "rotate the RKE2 certificates by raising spec.rkeConfig.rotateCertificates.generation (1 if absent) in " +
	"kubectl edit clusters.provisioning.cattle.io local -n fleet-local; Rancher then restarts RKE2 on each node in turn"

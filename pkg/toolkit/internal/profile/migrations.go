package profile

// Migration is a piece of work that only some upgrades need.
type Migration string

// Migrations in the cluster.
const (
	// KeepOvercommit pins the overcommit setting before its default for storage falls.
	KeepOvercommit Migration = "keep-overcommit"
	// RemoveCAPIWebhooks deletes what Rancher's embedded Cluster API leaves behind.
	RemoveCAPIWebhooks Migration = "remove-capi-webhooks"
	// AllowInternalTLSServices keeps Rancher from reissuing its internal certificate over and over.
	AllowInternalTLSServices Migration = "allow-internal-tls-services"
	// MarkAdministrated lets Rancher's system-agent-upgrader work on this cluster.
	MarkAdministrated Migration = "mark-administrated"
	// ConfigureTraefik prepares the chart values for SwitchToTraefik.
	ConfigureTraefik Migration = "configure-traefik"
	// MediaPinsVMs counts a VM with a CD-ROM or a container disk as unable to migrate.
	MediaPinsVMs Migration = "media-pins-vms"
)

// Migrations on each host.
const (
	// SwitchToTraefik makes RKE2 run Traefik in place of ingress-nginx.
	SwitchToTraefik Migration = "switch-to-traefik"
	// MoveSFTPServer follows the SFTP server to its place in the new OS.
	MoveSFTPServer Migration = "move-sftp-server"
	// PinNICNames keeps a new OS from renaming network interfaces.
	PinNICNames Migration = "pin-nic-names"
)

// Addon is an add-on that follows the release.
type Addon struct {
	Namespace, Name string
	Update          AddonUpdate
}

// AddonUpdate is a way to bring an add-on to the target release.
type AddonUpdate int

// The ways to update an add-on.
const (
	// FromManifest takes the version and values of the release's manifest, and keeps the user's values.
	FromManifest AddonUpdate = iota
	// WithCRDChart installs the chart <name>-crd first, and takes only the manifest's version.
	WithCRDChart
	// Monitoring and Logging take their version from the release file, and are never created.
	Monitoring
	Logging
)

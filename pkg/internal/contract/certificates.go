package contract

// EnvCertificateDays tells inspect-host for how many days RKE2's certificates must stay valid.
const EnvCertificateDays = "HARVESTER_UPGRADE_CERTIFICATE_DAYS"

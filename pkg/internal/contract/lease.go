package contract

// LeaseName is the Lease in HarvesterNamespace that all managers share, embedded or not.
const LeaseName = "harvester-upgrade-manager"

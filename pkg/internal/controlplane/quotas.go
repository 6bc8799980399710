package controlplane

// A ResourceQuota holds only once this controller has filled in its status.
func init() { controllers = append(controllers, "resourcequota") }

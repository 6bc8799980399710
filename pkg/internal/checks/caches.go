package checks

import (
	"context"
	"sync"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Caches hold the kinds that a cluster may have thousands of, which the API server would take
// seconds to list. The zero value holds none.
type Caches struct {
	volumes   *kube.ListCache[foreign.Volume]
	vms       *kube.ListCache[foreign.VM]
	instances *kube.ListCache[foreign.VMI]
	loads     *kube.ListCache[foreign.PodLoad]
}

// NewCaches returns caches that are unused until they run.
func NewCaches(client *kube.Client) Caches {
	return Caches{
		volumes:   foreign.Volumes.In(client, contract.LonghornNamespace).ListCache(),
		vms:       foreign.VMs.In(client, "").ListCache(),
		instances: foreign.VMIs.In(client, "").ListCache(),
		loads:     foreign.PodLoads.In(client, "").ListCache(),
	}
}

// Run follows the API server until ctx ends.
func (c Caches) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range []func(context.Context){c.volumes.Run, c.vms.Run, c.instances.Run, c.loads.Run} {
		running.Add(1)
		go func() {
			defer running.Done()
			run(ctx)
		}()
	}
	running.Wait()
}

// Filled reports whether every cache can be used.
func (c Caches) Filled() bool {
	_, volumes := c.volumes.List()
	_, vms := c.vms.List()
	_, instances := c.instances.List()
	_, loads := c.loads.List()
	return volumes && vms && instances && loads
}

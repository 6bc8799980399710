package checks

import (
	"context"
	"sync"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Mirrors hold the kinds that a cluster may have thousands of, which the API server would take
// seconds to list. The zero value holds none.
type Mirrors struct {
	volumes   *kube.Mirror[foreign.Volume]
	vms       *kube.Mirror[foreign.VM]
	instances *kube.Mirror[foreign.VMI]
	loads     *kube.Mirror[foreign.PodLoad]
}

// NewMirrors gives mirrors that are unused until they run.
func NewMirrors(client *kube.Client) Mirrors {
	return Mirrors{
		volumes:   foreign.Volumes.In(client, contract.LonghornNamespace).Mirror(),
		vms:       foreign.VMs.In(client, "").Mirror(),
		instances: foreign.VMIs.In(client, "").Mirror(),
		loads:     foreign.PodLoads.In(client, "").Mirror(),
	}
}

// Run follows the API server until ctx ends.
func (m Mirrors) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range []func(context.Context){m.volumes.Run, m.vms.Run, m.instances.Run, m.loads.Run} {
		running.Add(1)
		go func() {
			defer running.Done()
			run(ctx)
		}()
	}
	running.Wait()
}

// Filled reports whether every mirror can be used.
func (m Mirrors) Filled() bool {
	_, volumes := m.volumes.List()
	_, vms := m.vms.List()
	_, instances := m.instances.List()
	_, loads := m.loads.List()
	return volumes && vms && instances && loads
}

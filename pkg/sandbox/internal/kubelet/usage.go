package kubelet

import "time"

// Usage is what the processes of a program have cost.
type Usage struct {
	// PeakRSSKiB is the largest resident size that any has had.
	PeakRSSKiB int
	// CPU is the sum over those that have ended.
	CPU time.Duration
}

func (u Usage) plus(other Usage) Usage {
	return Usage{max(u.PeakRSSKiB, other.PeakRSSKiB), u.CPU + other.CPU}
}

// Usage gives that of some programs together.
func (k *Kubelet) Usage(programs ...string) (total Usage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, program := range programs {
		total = total.plus(k.usage[program])
	}
	return total
}

func (k *Kubelet) noteUsage(program string, more Usage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.usage[program] = k.usage[program].plus(more)
}

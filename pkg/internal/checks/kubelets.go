package checks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

const (
	gibibyte = 1 << 30
	// newImagesSize is what Harvester reckons a release's images to take.
	newImagesSize  = 13 * gibibyte
	clockTolerance = 5 * time.Second

	kubeletsAtOnce = 32
	kubeletTimeout = 10 * time.Second
)

// kubelet is what one node said about itself, or why it did not.
type kubelet struct {
	node *corev1.Node
	err  error

	used, capacity float64
	gcThreshold    int
	// Its clock is ahead of ours by something between these two.
	leastAhead, mostAhead time.Duration
	toldTime              bool
}

var kubelets = &input{what: "the kubelets", after: nodes, read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
	s.kubelets = make([]kubelet, len(s.nodes))
	var group errgroup.Group
	group.SetLimit(kubeletsAtOnce)
	for i, node := range s.nodes {
		k := &s.kubelets[i]
		k.node = node
		if !foreign.IsReady(node) {
			k.err = errors.New("the node is not Ready, so its kubelet was not asked")
			continue
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
			defer cancel()
			k.err = retry(ctx, func() error { return k.ask(ctx, client) })
			return nil
		})
	}
	return group.Wait()
}}

func (k *kubelet) ask(ctx context.Context, client *kube.Client) error {
	var config struct {
		Kubelet struct {
			GCThreshold int `json:"imageGCHighThresholdPercent"`
		} `json:"kubeletconfig"`
	}
	asked := time.Now()
	header, err := k.get(ctx, client, "configz", &config)
	if err != nil {
		return err
	}
	// The proxy passes on the kubelet's Date header, which is cut to whole seconds.
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		k.leastAhead, k.mostAhead, k.toldTime = time.Until(date), date.Add(time.Second).Sub(asked), true
	}
	k.gcThreshold = cmp.Or(config.Kubelet.GCThreshold, foreign.DefaultGCThreshold)

	var summary struct {
		Node struct {
			Filesystem struct {
				Used     *float64 `json:"usedBytes"`
				Capacity float64  `json:"capacityBytes"`
			} `json:"fs"`
		} `json:"node"`
	}
	if _, err := k.get(ctx, client, "stats/summary", &summary); err != nil {
		return err
	}
	filesystem := summary.Node.Filesystem
	if filesystem.Used == nil || filesystem.Capacity <= 0 {
		return errors.New("the kubelet's stats/summary does not give the size and use of node.fs")
	}
	k.used, k.capacity = *filesystem.Used, filesystem.Capacity
	return nil
}

func (k *kubelet) get(ctx context.Context, client *kube.Client, path string, into any) (http.Header, error) {
	response, err := rawGet(ctx, client, "/api/v1/nodes", k.node.Name, "proxy", path)
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet for %s: %w", path, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		excerpt, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		err = fmt.Errorf("%w: %s", apierrors.NewGenericServerResponse(response.StatusCode, "get", schema.GroupResource{Resource: "nodes/proxy"}, k.node.Name, "", 0, false), excerpt)
	} else {
		err = json.NewDecoder(response.Body).Decode(into)
	}
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet for %s: %w", path, err)
	}
	return response.Header, nil
}

func checkDiskSpace(s *snapshot) (found Findings) {
	override := annotate(options.SkipDiskCheck.Key, "true")
	for _, k := range s.kubelets {
		if k.err != nil {
			found = append(found, couldNotRun(nodeRef(k.node), k.err).overriddenBy(override))
			continue
		}
		expected := k.used + newImagesSize
		if s.Repeated {
			// The images are there, unless the kubelet has passed its threshold and removed them.
			expected = k.used
		}
		if excess := expected - k.capacity*float64(k.gcThreshold)/100; excess > 0 {
			remedy := fmt.Sprintf("free %.1f GiB under /usr/local on the node, for example unused images with crictl rmi", math.Ceil(excess/gibibyte*10)/10)
			found = append(found, blocker(nodeRef(k.node), remedy,
				"node %q will reach %.2f%% storage space after loading new images, higher than kubelet image garbage collection threshold %d%%",
				k.node.Name, expected/k.capacity*100, k.gcThreshold).overriddenBy(override))
		}
	}
	return found
}

// checkClocks compares each node with the middle one, as the caller's own clock may be the wrong one.
func checkClocks(s *snapshot) (found Findings) {
	var known []kubelet
	for _, k := range s.kubelets {
		if k.toldTime {
			known = append(known, k)
		} else {
			found = append(found, couldNotRun(nodeRef(k.node), cmp.Or(k.err, errors.New("the kubelet's reply has no date"))))
		}
	}
	if len(known) == 0 {
		return found
	}
	slices.SortFunc(known, func(a, b kubelet) int { return cmp.Compare(a.leastAhead+a.mostAhead, b.leastAhead+b.mostAhead) })
	middle := known[(len(known)-1)/2]
	for _, k := range known {
		gap, direction := k.leastAhead-middle.mostAhead, "ahead of"
		if behind := middle.leastAhead - k.mostAhead; behind > gap {
			gap, direction = behind, "behind"
		}
		if gap > clockTolerance {
			found = append(found, warning(nodeRef(k.node), "give every node working NTP servers (setting ntp-servers)",
				"the clock of node %q is at least %s %s that of node %q", k.node.Name, gap.Truncate(time.Second), direction, middle.node.Name))
		}
	}
	return found
}

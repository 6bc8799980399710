package node

import (
	"path"
	"regexp"
	"strconv"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const (
	// unpackingPercent of the disk is kept for the preloaded layers, which are unpacked at first use.
	unpackingPercent = 5

	rke2ConfigFile = "/etc/rancher/rke2/config.yaml"
)

var (
	kubeletConfigDirs = []string{rke2ConfigFile + ".d", "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d"}
	// gcThresholdSetting matches the kubelet's argument and its configuration key, outside comments.
	gcThresholdSetting = regexp.MustCompile(`(?m)^[^#\n]*(?:image-gc-high-threshold=|imageGCHighThresholdPercent"?: *)([1-9]\d?)\b`)
)

// hasRoom reports whether the work folder can take so many bytes more without the kubelet
// collecting images. Harvester has that folder and the images on the same partition.
func (w *Work) hasRoom(bytes int64) (bool, error) {
	threshold, err := w.gcThreshold()
	if err != nil {
		return false, err
	}
	free, total, err := w.space(w.dir)
	if err != nil {
		return false, err
	}
	// As for the kubelet, blocks that are reserved for root count as used.
	used := int64(total-free) + bytes
	return used <= int64(total)/100*int64(threshold-unpackingPercent), nil
}

// gcThreshold reads the host's files, because the right to ask one kubelet is the right to run
// commands through all. It takes the lowest value, so it need not know which file wins.
func (w *Work) gcThreshold() (int, error) {
	files := []string{rke2ConfigFile}
	for _, dir := range kubeletConfigDirs {
		names, err := w.host.List(dir)
		if err != nil {
			return 0, err
		}
		for _, name := range names {
			if extension := path.Ext(name); extension == ".yaml" || extension == ".yml" || extension == ".conf" {
				files = append(files, path.Join(dir, name))
			}
		}
	}
	lowest := foreign.DefaultGCThreshold
	for _, file := range files {
		content, err := w.host.Read(file)
		if err != nil {
			return 0, err
		}
		for _, match := range gcThresholdSetting.FindAllSubmatch(content, -1) {
			percent, _ := strconv.Atoi(string(match[1]))
			lowest = min(lowest, percent)
		}
	}
	return lowest, nil
}

apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/k3s/containerd/containerd.sock
staticPodPath: /var/lib/rancher/rke2/agent/pod-manifests
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
makeIPTablesUtilChains: false
# Emulation is slow.
runtimeRequestTimeout: 10m
cgroupsPerQOS: false
enforceNodeAllocatable: []

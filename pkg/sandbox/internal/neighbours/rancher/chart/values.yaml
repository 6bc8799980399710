replicas: 3
features: ""
image:
  repository: rancher/rancher
  pullPolicy: IfNotPresent

# Downloads the ISO and upgrades to it. Put in your own URL, then:
#   kubectl create -f from-url.yaml
apiVersion: harvesterhci.io/v1beta1
kind: Version
metadata:
  name: v1.8.0
  namespace: harvester-system
spec:
  isoURL: https://mirror.example.org/isos/harvester-v1.8.0-amd64.iso
  # Set isoChecksum to the ISO's SHA-512 to have it checked before any node is touched.
---
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata:
  name: to-v1-8-0
spec:
  version: v1.8.0

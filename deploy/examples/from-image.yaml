# Upgrades from an ISO that is already a VirtualMachineImage in harvester-system. The image may
# still be importing, and it is kept after the upgrade.
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata:
  name: from-uploaded-iso
spec:
  image: uploaded-iso

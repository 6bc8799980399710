# Consents to downtime for VMs that cannot migrate: each is stopped for its node's upgrade and
# started again after the reboot.
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata:
  name: with-vm-restarts
spec:
  version: v1.8.0
  restoreVM: true

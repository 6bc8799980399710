description: |
  A VM with two cores cannot migrate from v1.8 to v1.9.0.
  The plan is refused with a list of such VMs. When the VM is started again before KubeVirt is upgraded, its
  migration fails and is not tried again: its node is held, and blocker VMNotMigratable quotes libvirt.
  Remedy: stop the VM, or set restoreVM.
from: v1.8.2
release: {harvester: v1.9.0}
vms: [{name: two-cores, node: node-1, cores: 2}]
incidents:
- name: guest-cpu/before
  shows: {refusal: guest CPU mismatch}
  advice: stop the VM
  remedy:
  - patch:
      <<: &vm {apiVersion: kubevirt.io/v1, kind: VirtualMachine, namespace: default, name: two-cores}
      with: {spec: {runStrategy: Halted}}
  - await: {exists: {<<: *vm, match: {status: {printableStatus: Stopped}}}}
- name: guest-cpu/during
  when: {pod: {run: cluster-upgrade}}
  do:
  - patch: {<<: *vm, with: {spec: {runStrategy: RerunOnFailure}}}
  - await: {exists: {<<: *vm, match: {status: {printableStatus: Running}}}}
  shows: {blocker: VMNotMigratable, text: guest CPU}
  advice: kubectl upgradeplan set --restore-vm
  remedy:
  - patch: {apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, with: {spec: {restoreVM: true}}}

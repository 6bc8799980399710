description: |
  An enabled add-on fails at its new version.
  The upgrade goes on, with Warning AddonNotDeployed.
  Remedy: disable the add-on, wait for AddonDisabled, and enable it.
addons: {pcidevices-controller: true}
fleet: {failingAddon: pcidevices-controller}
incidents:
- name: failed-addon
  shows: {event: AddonNotDeployed}
  advice: disable the add-on, wait for AddonDisabled and enable it
  remedy:
  - patch:
      <<: &addon {apiVersion: harvesterhci.io/v1beta1, kind: Addon, namespace: harvester-system, name: pcidevices-controller}
      with: {spec: {enabled: false}}
  - await: {exists: {<<: *addon, match: {status: {status: AddonDisabled}}}}
  - patch: {<<: *addon, with: {spec: {enabled: true}}}
  - await: {exists: {<<: *addon, match: {status: {status: AddonDeploySuccessful}}}}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
    helm.sh/resource-policy: keep
  name: upgradeplans.management.harvesterhci.io
spec:
  group: management.harvesterhci.io
  names:
    kind: UpgradePlan
    listKind: UpgradePlanList
    plural: upgradeplans
    shortNames:
    - up
    - ups
    singular: upgradeplan
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: VERSION
      type: string
    - jsonPath: .status.currentPhase
      name: CURRENTPHASE
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: AVAILABLE
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: PROGRESSING
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: DEGRADED
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.summary.target
      name: TARGET
      type: string
    - jsonPath: .status.summary.state
      name: STATE
      type: string
    - jsonPath: .status.summary.nodes
      name: NODES
      type: string
    - jsonPath: .status.summary.waiting
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          UpgradePlan upgrades the cluster to another Harvester release. Creating one starts the upgrade:
          the ISO is fetched, its images are preloaded, the cluster's components are upgraded, and each
          node is drained, upgraded and rebooted. Only one plan runs at a time.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says which release to install, and how.
            properties:
              force:
                description: |-
                  force skips the check that the running release may be upgraded to the ISO's release.
                  Every other check still runs.
                type: boolean
              image:
                description: |-
                  image names a VirtualMachineImage in harvester-system that holds the ISO. It may still be
                  importing, and the upgrade never deletes it. It wins over version and cannot be changed.
                type: string
              imagePreloadOption:
                description: imagePreloadOption controls how the new images are loaded
                  onto the nodes.
                properties:
                  concurrency:
                    description: |-
                      concurrency is how many nodes load images at once. 0 means all of them. A negative number
                      skips the preload, so a registry must serve the images. A change has no effect once the
                      preload has begun.
                    type: integer
                type: object
              nodeUpgradeOption:
                description: nodeUpgradeOption controls when nodes are upgraded.
                properties:
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      maxUnavailable is how many workers may be upgraded at once: a number, or a percentage of the
                      workers, rounded down but never below 1. The default is 1. Management nodes always go alone,
                      and workers go together only while every volume keeps its replicas and the VMs have room.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1, or a percentage from 1% to
                        100%
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^([1-9][0-9]{0,5}|([1-9][0-9]?|100)%)$'')'
                  order:
                    description: |-
                      order lists the workers to take first, in that order. They follow the management nodes, whose
                      order is Rancher's. The other workers come last.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-type: atomic
                  pauseNodes:
                    description: |-
                      pauseNodes lists nodes whose upgrade must not start. Remove a name to resume that node.
                      A node whose VMs have begun to leave goes on. A paused node holds up the nodes behind it.
                    items:
                      minLength: 1
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  soak:
                    description: |-
                      soak is how long the cluster must have been healthy after one node before the next may start,
                      such as 10m. The default is no wait.
                    pattern: ^(0|([0-9]{1,5}(h|m|s)){1,3})$
                    type: string
                  window:
                    description: window limits when the cluster's upgrade, and each
                      node's, may start. What is under way finishes.
                    properties:
                      days:
                        description: days are the days on which the window opens,
                          such as Sat, Saturday or Mon-Fri. The default is every day.
                        items:
                          pattern: ^(?i)(mon(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|fri(day)?|sat(urday)?|sun(day)?)(-(mon(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|fri(day)?|sat(urday)?|sun(day)?))?$
                          type: string
                        maxItems: 7
                        type: array
                        x-kubernetes-list-type: atomic
                      end:
                        description: end is when the window closes, as HH:MM. One
                          that is not after start falls on the next day.
                        pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                        type: string
                      start:
                        description: start is when the window opens, as HH:MM.
                        pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                        type: string
                      timeZone:
                        description: timeZone is an IANA name such as Europe/Berlin.
                          The default is UTC.
                        type: string
                    required:
                    - end
                    - start
                    type: object
                type: object
              prepareOnly:
                description: |-
                  prepareOnly makes the plan download, verify, preload and inspect, and then wait in phase
                  ImagePreloaded, where an abort still undoes everything. Set it to false to go on.
                type: boolean
              restoreVM:
                description: |-
                  restoreVM consents to stopping the VMs that cannot be live-migrated off a node, and has them
                  started again after the node's reboot. Without it such a VM holds its node. If only one node
                  ran VMs when the upgrade began, every VM is stopped, and started again unless this is false.
                type: boolean
              upgrade:
                description: |-
                  upgrade is the tag of the toolkit image that runs the repository and every Job. When unset,
                  the manager's own toolkit runs, until the ISO brings one. It cannot be changed.
                type: string
              version:
                description: |-
                  version names the harvesterhci.io Version in harvester-system whose ISO to install or, if
                  there is none, the cluster-scoped management.harvesterhci.io Version of that name. It is not
                  looked up when image is set. It cannot be changed.
                minLength: 1
                type: string
            type: object
            x-kubernetes-validations:
            - message: at least one of spec.version or spec.image must be set
              rule: has(self.version) || has(self.image)
            - message: spec.version is immutable after creation
              rule: has(self.version) == has(oldSelf.version) && (!has(self.version)
                || self.version == oldSelf.version)
            - message: spec.image is immutable after creation
              rule: has(self.image) == has(oldSelf.image) && (!has(self.image) ||
                self.image == oldSelf.image)
            - message: spec.upgrade is immutable after creation
              rule: has(self.upgrade) == has(oldSelf.upgrade) && (!has(self.upgrade)
                || self.upgrade == oldSelf.upgrade)
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: the upgrade manager has not seen the plan yet
                reason: Pending
                status: Unknown
                type: Ready
            description: status is the progress of the upgrade. Only the upgrade manager
              writes it.
            properties:
              blockers:
                description: |-
                  blockers lists what the upgrade is waiting for, sorted and capped. After a failure it lists
                  what is being held for the plan that will finish the upgrade.
                items:
                  description: Blocker is one thing that the upgrade is waiting for.
                  properties:
                    message:
                      description: message says why the upgrade waits.
                      type: string
                    node:
                      description: node is the node whose upgrade is held, if the
                        wait concerns one.
                      type: string
                    object:
                      description: object is what is being waited for.
                      properties:
                        kind:
                          description: kind is the object's kind.
                          type: string
                        name:
                          description: name is the object's name.
                          type: string
                        namespace:
                          description: namespace is empty for a cluster-scoped object.
                          type: string
                      type: object
                    reason:
                      description: reason names the kind of wait in one word.
                      type: string
                    remedy:
                      description: remedy says what an operator can do if the wait
                        does not end by itself.
                      type: string
                    since:
                      description: since is when the wait was first seen.
                      format: date-time
                      type: string
                  required:
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  conditions summarise the plan. Available is True until the plan has finished. Progressing is
                  True while it works, with the phase as its reason. Degraded is True after an error or a failure.
                  Stalled is True when one of the blockers has lasted unusually long, or the plan has failed.
                  Ready is True once the plan has succeeded.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentPhase:
                description: currentPhase is where the upgrade stands. Succeeded and
                  Failed are final.
                type: string
              isoImageID:
                description: isoImageID names the VirtualMachineImage in harvester-system
                  that holds the ISO.
                type: string
              nodeUpgradeStatuses:
                additionalProperties:
                  description: NodeUpgradeStatus is the progress of one node.
                  properties:
                    message:
                      description: message explains the reason.
                      type: string
                    reason:
                      description: reason is a one-word cause for a pause or a failure.
                      type: string
                    state:
                      description: state is where the node stands. It only moves forward.
                      type: string
                  type: object
                description: nodeUpgradeStatuses gives the state of each node, by
                  name.
                type: object
                x-kubernetes-map-type: atomic
              orders:
                description: |-
                  orders keeps what the annotations abort, paused and paused-nodes last said. It counts while an
                  annotation is absent, so that applying a manifest again cannot take an order back.
                properties:
                  abort:
                    description: abort ends the plan as Failed.
                    type: boolean
                  paused:
                    description: paused holds the whole plan before its next phase
                      or node.
                    type: boolean
                  pausedNodes:
                    description: pausedNodes must not start, in addition to those
                      of the spec.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              phaseTransitionTimestamps:
                description: phaseTransitionTimestamps lists each value that currentPhase
                  has taken, in order.
                items:
                  description: PhaseTransitionTimestamp says when currentPhase took
                    a value.
                  properties:
                    phase:
                      description: phase is the value that was taken.
                      type: string
                    phaseTransitionTimestamp:
                      description: phaseTransitionTimestamp is when it was taken.
                      format: date-time
                      type: string
                  required:
                  - phase
                  - phaseTransitionTimestamp
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              previousVersion:
                description: previousVersion is the Harvester version that ran when
                  the upgrade began.
                type: string
              provisionGeneration:
                description: |-
                  provisionGeneration is the value written to Rancher's provisioning Cluster to start the
                  upgrade of the nodes. It is absent before that, and on a single node.
                type: integer
              releaseMetadata:
                description: releaseMetadata describes the release in the ISO.
                properties:
                  harvester:
                    description: harvester is the Harvester version.
                    type: string
                  harvesterChart:
                    description: harvesterChart is the version of Harvester's Helm
                      chart.
                    type: string
                  kubernetes:
                    description: kubernetes is the RKE2 version.
                    type: string
                  minUpgradableVersion:
                    description: minUpgradableVersion is the oldest Harvester version
                      that may be upgraded to this release.
                    type: string
                  monitoringChart:
                    description: monitoringChart is the version of the monitoring
                      chart.
                    type: string
                  os:
                    description: os is the name that an upgraded Node shows as its
                      OS image.
                    type: string
                  rancher:
                    description: rancher is the version of the embedded Rancher.
                    type: string
                type: object
              singleNode:
                description: singleNode names the node of a cluster that has only
                  one.
                type: string
              stoppedVMs:
                description: |-
                  stoppedVMs lists every VM that the upgrade has stopped and that does not run again yet. A plan
                  that has finished keeps the list as it was at its end.
                items:
                  description: StoppedVM is a VirtualMachine that is off because of
                    the upgrade.
                  properties:
                    name:
                      description: name is the VM's.
                      type: string
                    namespace:
                      description: namespace is the VM's.
                      type: string
                    node:
                      description: node is the node for whose upgrade the VM was stopped.
                      type: string
                    since:
                      description: since is when the VM was stopped.
                      format: date-time
                      type: string
                  required:
                  - name
                  - namespace
                  - node
                  - since
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              summary:
                description: summary is the plan in a few words, for kubectl get.
                properties:
                  nodes:
                    description: nodes says how many of the nodes run the new release,
                      such as 2/5.
                    type: string
                  state:
                    description: state is Running, Paused, Stalled, Aborting, Succeeded
                      or Failed.
                    type: string
                  target:
                    description: target is the release that the plan installs, or
                      its Version or image until the ISO has been read.
                    type: string
                  waiting:
                    description: waiting is the reason of the blocker that matters
                      most, with its node if it has one.
                    type: string
                type: object
              version:
                description: version is the Version as it was when the upgrade began.
                  It is absent with spec.image.
                properties:
                  isoChecksum:
                    description: isoChecksum is the SHA-512 of the ISO, in hexadecimal.
                    type: string
                  isoURL:
                    description: isoURL is where the ISO is downloaded from. A plan's
                      status shows it without credentials or query.
                    type: string
                required:
                - isoURL
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

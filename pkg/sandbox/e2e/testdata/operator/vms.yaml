# VMs of each kind and run strategy, for the fault operator. They are dealt out among any number of nodes.
vms:
- {name: pinned, pinned: true}
- {name: free}
- {name: pinned-always, pinned: true, runStrategy: Always}
- {name: device-manual, hostDevice: true, runStrategy: Manual}
- {name: unevictable, evictionStrategy: None}
- {name: free-always, runStrategy: Always}
- {name: free-manual, runStrategy: Manual}
- {name: pinned-off, pinned: true, stopped: true}
# These leave time for acts in mid-turn.
kubevirt: {migrationDelay: 1s}
hosts:
  "*": {bootTime: 2s}

settings:
  upgrade-config: '{"imagePreloadOption": {"strategy": {"type": "sequential"}}, "restoreVM": true}'

description: |
  Harvester has an HTTP proxy whose noProxy does not cover the repo.
  No remedy is needed: the manager asks the repo through the API server, and no pod of the upgrade
  is given the proxy.
settings:
  http-proxy: '{"httpProxy":"http://proxy.invalid:3128","httpsProxy":"http://proxy.invalid:3128","noProxy":"localhost"}'
incidents:
- name: http-proxy
  when: {pod: {run: cluster-upgrade}}
  shows: {phase: ImagePreloaded}
